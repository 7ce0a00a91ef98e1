// Takes turns through the C interface, and times each. front_ends.py describes the lines.

#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "kgdial.h"

enum { MAX_FIELDS = 256 };

static void require(bool holds, const char *message) {
  if (!holds) {
    fprintf(stderr, "%s%s\n", message, kgdial_last_error());
    exit(EXIT_FAILURE);
  }
}

static void check(kgdial_status status) { require(status == KGDIAL_OK, "error: "); }

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double ask(kgdial_session *session, const char **said, size_t count, size_t top) {
  kgdial_query query = {.text = said[0], .history = said + 1, .history_count = count - 1};
  kgdial_reply *reply;
  double seconds = -now();
  check(kgdial_session_ask(session, &query, top, &reply));
  seconds += now();
  for (const kgdial_answer *it = reply->answers; it < reply->answers + reply->answer_count; it++) {
    printf("%s\t%.17g\t", it->entity, it->score);
    for (size_t i = 0; i < it->step_count; i++) {
      const kgdial_step *step = &it->path[i];
      printf("%s%s|%s|%s", i ? "|" : "", step->subject, step->relation, step->object);
    }
    putchar('\t');
  }
  seconds -= now();
  kgdial_reply_free(reply);
  return seconds + now();
}

static double track(const kgdial_ikg *ikg, kgdial_ranker *ranker, kgdial_state *state,
                    const char **acts, size_t count, size_t top) {
  kgdial_slot inform[MAX_FIELDS], deny[MAX_FIELDS];
  kgdial_hypothesis said = {.inform = inform, .deny = deny, .confidence = 1};
  for (size_t i = 0; i + 2 < count; i += 3) {
    bool denied = strcmp(acts[i], "deny") == 0;
    kgdial_slot *slot = denied ? &deny[said.deny_count++] : &inform[said.inform_count++];
    *slot = (kgdial_slot){acts[i + 1], acts[i + 2]};
  }
  kgdial_ranking *ranking;
  double seconds = -now();
  check(kgdial_state_advance(state, ikg, &said, 1, NULL));
  check(kgdial_ranker_rank(ranker, state, top, &ranking));
  seconds += now();
  for (size_t place = 0; place < ranking->entity_count; place++) {
    const kgdial_entity *it = &ranking->entities[place];
    printf("%s\t%.17g\t", it->name, it->log_odds);
    for (size_t i = 0; i < it->match_count; i++) printf("%s%s", i ? "|" : "", it->matches[i]);
    putchar('\t');
  }
  seconds -= now();
  kgdial_ranking_free(ranking);
  return seconds + now();
}

int main(int argc, char **argv) {
  require(argc == 4, "usage: turns WALKER_MODEL TABLE TOP");
  size_t top = strtoul(argv[3], NULL, 10);
  kgdial_device *device;
  kgdial_walker *walker;
  kgdial_session *session;
  kgdial_ikg *ikg;
  kgdial_ranker *ranker;
  kgdial_state *state = NULL;
  check(kgdial_device_open("cpu", 1, &device));
  check(kgdial_walker_open(argv[1], device, &walker));
  check(kgdial_session_new(walker, &session));
  check(kgdial_session_warm_up(session, top));
  check(kgdial_ikg_open(argv[2], NULL, device, &ikg));
  check(kgdial_ranker_new(ikg, &ranker));
  check(kgdial_ranker_warm_up(ranker, top));

  char *line = NULL;
  for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
    line[strcspn(line, "\n")] = '\0';
    char *rest = line;
    const char *verb = strsep(&rest, "\t"), *fields[MAX_FIELDS];
    size_t count = 0;
    while (rest && count < MAX_FIELDS) fields[count++] = strsep(&rest, "\t");
    require(count > 0 && !rest, "a turn has too few fields, or too many");
    if (strcmp(verb, "begin") == 0) {
      kgdial_state_free(state);
      check(kgdial_state_new(&state));
    }
    printf("%.9f\n", strcmp(verb, "ask") == 0 ? ask(session, fields, count, top)
                                              : track(ikg, ranker, state, fields, count, top));
    fflush(stdout);
  }

  free(line);
  kgdial_state_free(state);
  kgdial_ranker_free(ranker);
  kgdial_ikg_free(ikg);
  kgdial_session_free(session);
  kgdial_walker_free(walker);
  kgdial_device_free(device);
  return EXIT_SUCCESS;
}
