// Asks a Walker and tracks a goal with the IKG, from C.
//
//   cargo build --release -p kgdial-c
//   cc -Iinclude examples/dialog.c -Ltarget/release -lkgdial -o dialog
//   cargo run --example train -- films.safetensors
//   LD_LIBRARY_PATH=target/release ./dialog films.safetensors examples/data/restaurants.csv

#include <stdio.h>
#include <stdlib.h>

#include "kgdial.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

static void check(kgdial_status status) {
  if (status != KGDIAL_OK) {
    fprintf(stderr, "error: %s\n", kgdial_last_error());
    exit(EXIT_FAILURE);
  }
}

static void ask(const kgdial_walker *walker) {
  // A thread keeps one session for all its turns.
  kgdial_session *session;
  check(kgdial_session_new(walker, &session));
  check(kgdial_session_warm_up(session, 3));

  const char *history[] = {"I watched Vertigo last night."};
  kgdial_query query = {
      .text = "Who directed it?", .history = history, .history_count = COUNT(history)};
  kgdial_reply *reply;
  check(kgdial_session_ask(session, &query, 3, &reply));
  for (size_t i = 0; i < reply->answer_count; i++) {
    const kgdial_answer *answer = &reply->answers[i];
    printf("%s (%.2f)\n", answer->entity, answer->score);
    for (size_t hop = 0; hop < answer->step_count; hop++) {
      const kgdial_step *step = &answer->path[hop];
      printf("  %s -%s-> %s\n", step->subject, step->relation, step->object);
    }
  }
  kgdial_reply_free(reply);
  kgdial_session_free(session);
}

static void track(const kgdial_ikg *ikg) {
  // A thread keeps one ranker, and each dialog one state.
  kgdial_ranker *ranker;
  kgdial_state *state;
  check(kgdial_ranker_new(ikg, &ranker));
  check(kgdial_ranker_warm_up(ranker, 2));
  check(kgdial_state_new(&state));

  const kgdial_slot thai = {"cuisine", "thai"}, east = {"area", "east"}, cheap = {"price", "cheap"};
  const kgdial_hypothesis turns[] = {
      {.inform = &thai, .inform_count = 1, .deny = &east, .deny_count = 1, .confidence = 1},
      {.inform = &cheap, .inform_count = 1, .confidence = 0.8f},
  };
  for (size_t turn = 0; turn < COUNT(turns); turn++) {
    check(kgdial_state_advance(state, ikg, &turns[turn], 1, NULL));
    kgdial_ranking *ranking;
    check(kgdial_ranker_rank(ranker, state, 2, &ranking));
    for (size_t i = 0; i < ranking->entity_count; i++) {
      const kgdial_entity *entity = &ranking->entities[i];
      printf("turn %zu: %s meets %zu, misses %zu\n", turn + 1, entity->name, entity->match_count,
             entity->miss_count);
    }
    kgdial_ranking_free(ranking);
  }
  kgdial_state_free(state);
  kgdial_ranker_free(ranker);
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s WALKER_MODEL TABLE\n", argv[0]);
    return EXIT_FAILURE;
  }
  kgdial_device *device;
  kgdial_walker *walker;
  kgdial_ikg *ikg;
  check(kgdial_device_open("cpu", 1, &device));
  check(kgdial_walker_open(argv[1], device, &walker));
  check(kgdial_ikg_open(argv[2], NULL, device, &ikg));
  kgdial_device_free(device);

  ask(walker);
  track(ikg);

  kgdial_ikg_free(ikg);
  kgdial_walker_free(walker);
  return EXIT_SUCCESS;
}
