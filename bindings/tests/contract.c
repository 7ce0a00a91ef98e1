// Holds the C interface to what its header promises. Run under AddressSanitizer, it also shows that
// each free releases everything, and that no result points into a freed handle.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kgdial.h"

static void expect(bool holds, const char *what, int line) {
  if (!holds) {
    fprintf(stderr, "line %d: %s (last error: %s)\n", line, what, kgdial_last_error());
    exit(EXIT_FAILURE);
  }
}

#define EXPECT(holds) expect(holds, #holds, __LINE__)
#define OK(call) EXPECT((call) == KGDIAL_OK)
#define FAILS(call, status, cause) EXPECT((call) == (status) && strstr(kgdial_last_error(), cause))
#define SAME(a, b) EXPECT(strcmp(a, b) == 0)
#define INFORM(slot, sureness) {.inform = &(slot), .inform_count = 1, .confidence = (sureness)}

static const kgdial_query JAWS = {.text = "Who directed Jaws?"};
static const kgdial_slot THAI = {"cuisine", "thai"}, FRENCH = {"cuisine", "french"};
static const kgdial_slot TYPO = {"cuisine", "thay"};

static void opening_fails_clearly(const kgdial_device *device, const char *table) {
  SAME(kgdial_last_error(), "");
  kgdial_device *no_device;
  FAILS(kgdial_device_open("tpu", 1, &no_device), KGDIAL_INVALID, "tpu");
  FAILS(kgdial_device_open("cuda:99", 1, &no_device), KGDIAL_DEVICE, "cuda:99");
  FAILS(kgdial_device_open("cpu", 1025, &no_device), KGDIAL_INVALID, "threads");
  FAILS(kgdial_device_open("cpu", 1, NULL), KGDIAL_INVALID, "NULL");

  kgdial_walker *walker = (kgdial_walker *)&no_device;
  FAILS(kgdial_walker_open("no such file", device, &walker), KGDIAL_IO, "no such file");
  EXPECT(walker == NULL);
  FAILS(kgdial_walker_open(table, device, &walker), KGDIAL_FORMAT, "not a kgdial model");
  FAILS(kgdial_walker_open(NULL, device, &walker), KGDIAL_INVALID, "path is NULL");
  FAILS(kgdial_walker_open(table, NULL, &walker), KGDIAL_INVALID, "device is NULL");

  kgdial_ikg *ikg;
  kgdial_ikg_options options = {.entity_type = "price=free"};
  FAILS(kgdial_ikg_open(table, &options, device, &ikg), KGDIAL_UNKNOWN_NAME, "free");
  options = (kgdial_ikg_options){.synonyms = "no synonyms"};
  FAILS(kgdial_ikg_open(table, &options, device, &ikg), KGDIAL_IO, "no synonyms");
}

static void check_device_info(void) {
  kgdial_device *device;
  kgdial_device_info *info;
  FAILS(kgdial_device_get_info(NULL, &info), KGDIAL_INVALID, "device is NULL");
  OK(kgdial_device_open("CPU", 1, &device));
  OK(kgdial_device_get_info(device, &info));
  kgdial_device_free(device);
  SAME(info->name, "cpu");
  SAME(info->reason, "it was requested by name");
  EXPECT(strstr(info->description, "1 thread") && !info->is_gpu && info->gpu_error_count == 0);
  kgdial_device_info_free(info);
}

static void *ask_often(void *walker) {
  SAME(kgdial_last_error(), "");  // Another thread's failures are its own.
  kgdial_session *session;
  OK(kgdial_session_new(walker, &session));
  for (int turn = 0; turn < 20; turn++) {
    kgdial_reply *reply;
    OK(kgdial_session_ask(session, &JAWS, 1, &reply));
    SAME(reply->answers[0].entity, "Steven Spielberg");
    kgdial_reply_free(reply);
  }
  kgdial_session_free(session);
  return NULL;
}

static void threads_share(kgdial_walker *walker) {
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) EXPECT(pthread_create(&threads[i], NULL, ask_often, walker) == 0);
  for (int i = 0; i < 3; i++) EXPECT(pthread_join(threads[i], NULL) == 0);
}

// Frees the session.
static void bad_queries_spoil_nothing(kgdial_session *session) {
  const char *misspelt[] = {"Vertgo"}, *holed[] = {NULL};
  const kgdial_query queries[] = {
      {.text = "Who?", .entities = misspelt, .entity_count = 1},
      {.text = "caf\xe9"},
      JAWS,
      {.text = "Nothing here"},
      {.text = "Who?", .history = holed, .history_count = 1},
      {.text = "Who?", .history_count = 1},
      {.text = "Who?", .history = misspelt, .history_count = SIZE_MAX},
  };
  kgdial_reply *reply;
  FAILS(kgdial_session_ask(session, &queries[0], 1, &reply), KGDIAL_UNKNOWN_NAME, "Vertigo");
  FAILS(kgdial_session_ask(session, &queries[1], 1, &reply), KGDIAL_INVALID, "text is not UTF-8");
  FAILS(kgdial_session_ask(session, &queries[4], 1, &reply), KGDIAL_INVALID, "history is NULL");
  FAILS(kgdial_session_ask(session, &queries[5], 1, &reply), KGDIAL_INVALID, "history is NULL");
  FAILS(kgdial_session_ask(session, &queries[6], 1, &reply), KGDIAL_INVALID, "cannot have");
  FAILS(kgdial_session_ask(session, &JAWS, 0, &reply), KGDIAL_INVALID, "from 1 to 1000");
  FAILS(kgdial_session_ask(session, NULL, 1, &reply), KGDIAL_INVALID, "query is NULL");
  FAILS(kgdial_session_ask(NULL, &JAWS, 1, &reply), KGDIAL_INVALID, "session is NULL");
  EXPECT(reply == NULL);

  kgdial_outcomes *batch;
  OK(kgdial_session_ask_all(session, NULL, 0, 2, &batch));
  EXPECT(batch->count == 0);
  kgdial_outcomes_free(batch);
  OK(kgdial_session_ask_all(session, queries, 4, 2, &batch));
  kgdial_session_free(session);

  const kgdial_outcome *it = batch->outcomes;
  EXPECT(batch->count == 4);
  EXPECT(it[0].status == KGDIAL_UNKNOWN_NAME && strstr(it[0].error, "Vertigo"));
  EXPECT(it[1].status == KGDIAL_INVALID && it[1].reply.answer_count == 0);
  EXPECT(it[2].status == KGDIAL_OK && it[2].error == NULL && it[2].reply.answer_count == 2);
  SAME(it[2].reply.starts[0].entity, "Jaws");
  SAME(it[2].reply.answers[0].path[0].relation, "directed by");
  EXPECT(it[3].status == KGDIAL_OK && it[3].reply.start_count == 0);
  kgdial_outcomes_free(batch);
}

static void expect_state(const kgdial_state *state, const char *part, bool present) {
  char *json;
  OK(kgdial_state_to_json(state, &json));
  expect((strstr(json, part) != NULL) == present, json, __LINE__);
  kgdial_string_free(json);
}

static void turns_change_a_state(const kgdial_ikg *ikg) {
  const kgdial_hypothesis thai = INFORM(THAI, 1), french = INFORM(FRENCH, 1);
  const kgdial_hypothesis typo = INFORM(TYPO, 1), unsure = INFORM(THAI, 0), wild = INFORM(THAI, 2);
  kgdial_state *state;
  OK(kgdial_state_new(&state));
  OK(kgdial_state_advance(state, ikg, &thai, 1, NULL));
  FAILS(kgdial_state_advance(state, ikg, &typo, 1, NULL), KGDIAL_UNKNOWN_NAME, "Thai");
  FAILS(kgdial_state_advance(state, ikg, &unsure, 1, NULL), KGDIAL_INVALID, "a sure turn has 1");
  FAILS(kgdial_state_advance(state, ikg, &wild, 1, NULL), KGDIAL_INVALID, "from 0 to 1");
  kgdial_tracking tracking = {.transition = 7};
  FAILS(kgdial_state_advance(state, ikg, &thai, 1, &tracking), KGDIAL_INVALID, "transition 7");
  expect_state(state, "[{\"attribute\":\"Cuisine\",\"value\":\"Thai\",\"weight\":1.0}]", true);

  tracking = (kgdial_tracking){.transition = KGDIAL_DECAY, .decay = 0.5f};
  OK(kgdial_state_advance(state, ikg, &french, 1, &tracking));
  expect_state(state, "\"Thai\",\"weight\":0.5}", true);
  tracking = (kgdial_tracking){.transition = KGDIAL_IDENTITY, .allow_unknown = true};
  OK(kgdial_state_advance(state, ikg, &typo, 1, &tracking));
  expect_state(state, "\"French\",\"weight\":1.0},{\"attribute\":\"Cuisine\",\"value\":\"thay\"", true);
  const char *cuisine = "cuisine";
  kgdial_hypothesis waiver = {.dontcare = &cuisine, .dontcare_count = 1, .confidence = 1};
  OK(kgdial_state_advance(state, ikg, &waiver, 1, NULL));
  expect_state(state, "Cuisine", false);
  kgdial_state_free(state);
}

// Frees the graph, and only then ranks.
static void rankers_rank(kgdial_ikg *ikg) {
  kgdial_ranker *ranker;
  kgdial_state *heard, *stored, *empty;
  OK(kgdial_ranker_new(ikg, &ranker));
  OK(kgdial_state_new(&heard));
  const kgdial_hypothesis rivals[] = {INFORM(THAI, 0.2f), INFORM(FRENCH, 0.7f)};
  OK(kgdial_state_advance(heard, ikg, rivals, 2, NULL));
  kgdial_ikg_free(ikg);
  FAILS(kgdial_state_from_json("{", &stored), KGDIAL_INVALID, "not a state");
  OK(kgdial_state_from_json(
      "{\"constraints\": [{\"attribute\": \"Name\", \"value\": \"Corner Slice\", \"weight\": 1}]}",
      &stored));
  OK(kgdial_state_new(&empty));

  const kgdial_state *states[] = {heard, stored, empty, NULL};
  kgdial_rankings *batch;
  kgdial_beliefs *beliefs;
  FAILS(kgdial_ranker_rank_all(ranker, states, 4, 2, &batch), KGDIAL_INVALID, "a state is NULL");
  OK(kgdial_ranker_rank_all(ranker, states, 3, SIZE_MAX, &batch));
  FAILS(kgdial_ranker_beliefs(ranker, heard, "prize", 1, &beliefs), KGDIAL_UNKNOWN_NAME, "Price");
  OK(kgdial_ranker_beliefs(ranker, heard, "cuisine", SIZE_MAX, &beliefs));
  kgdial_ranker_free(ranker);
  kgdial_state_free(heard);
  kgdial_state_free(stored);
  kgdial_state_free(empty);

  const kgdial_ranking *it = batch->rankings;
  EXPECT(batch->count == 3 && it[0].converged && it[0].entity_count == 8);
  SAME(it[0].entities[0].matches[0], "Cuisine=French");
  SAME(it[0].entities[0].misses[0], "Cuisine=Thai");
  EXPECT(it[1].entities[0].index == 4 && it[2].entity_count == 0);
  EXPECT(beliefs->count == 4 && beliefs->beliefs[0].share > 0.5);
  SAME(beliefs->beliefs[0].value, "French");
  kgdial_rankings_free(batch);
  kgdial_beliefs_free(beliefs);
}

int main(int argc, char **argv) {
  EXPECT(argc == 4);
  SAME(kgdial_version(), argv[3]);
  kgdial_device *device;
  kgdial_walker *walker;
  kgdial_session *session;
  kgdial_ikg *ikg;
  OK(kgdial_device_open("cpu", 1, &device));
  opening_fails_clearly(device, argv[2]);
  check_device_info();
  OK(kgdial_walker_open(argv[1], device, &walker));
  OK(kgdial_ikg_open(argv[2], NULL, device, &ikg));
  kgdial_device_free(device);

  threads_share(walker);
  OK(kgdial_session_new(walker, &session));
  kgdial_walker_free(walker);
  bad_queries_spoil_nothing(session);
  turns_change_a_state(ikg);
  rankers_rank(ikg);

  kgdial_walker_free(NULL);
  kgdial_reply_free(NULL);
  kgdial_string_free(NULL);
  puts("kept");
  return EXIT_SUCCESS;
}
