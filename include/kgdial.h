// The C interface of kgdial: Walker turns and IKG tracking. See docs/embedding.md.
// Generated from bindings/c by the command in that page. Do not edit.
//
// - A call that can fail returns a status, and kgdial_last_error() then says why. Its result, which
//   is its last argument, is NULL after a failure. Nothing unwinds out of a call.
// - The caller owns each handle and result, and frees it once, with the function named for its type.
//   Freeing NULL does nothing. They may be freed in any order: each keeps alive what it needs.
// - Arguments are only borrowed for the call. A pointer must be NULL or point to a live value of its
//   type. NULL is an error unless a comment allows it, or the pointer is an array whose count is 0.
// - Strings, paths included, are UTF-8 and end in NUL. In a result, U+FFFD stands for a name's own NUL.

#ifndef KGDIAL_H
#define KGDIAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A new value displaces those of its attribute that no entity has together with it.
#define KGDIAL_REPLACE 0

// Evidence accumulates.
#define KGDIAL_IDENTITY 1

// Evidence fades with each turn.
#define KGDIAL_DECAY 2

// How a call ended.
typedef enum {
  // It did its work.
  KGDIAL_OK = 0,
  // An argument is NULL, is not UTF-8, or is out of range.
  KGDIAL_INVALID = 1,
  // A file cannot be read.
  KGDIAL_IO = 2,
  // A file's content is wrong or damaged.
  KGDIAL_FORMAT = 3,
  // The graph lacks an entity, attribute or value. The message has the nearest names.
  KGDIAL_UNKNOWN_NAME = 4,
  // A device is absent, has failed or is out of memory.
  KGDIAL_DEVICE = 5,
  // A bug in the library. Free the session, ranker or state that the call was changing.
  KGDIAL_INTERNAL = 6,
} kgdial_status;

// Where models compute. Threads may share it.
typedef struct kgdial_device kgdial_device;

// An Inference Knowledge Graph. Threads may share it.
typedef struct kgdial_ikg kgdial_ikg;

// A handle for ranking, with its own scratch memory. One thread at a time may use it.
typedef struct kgdial_ranker kgdial_ranker;

// A handle for asking a Walker, with its own scratch memory. One thread at a time may use it.
typedef struct kgdial_session kgdial_session;

// All that is kept of one dialog. It belongs to no graph, so it outlives a reload.
// No other call may use it while kgdial_state_advance does.
typedef struct kgdial_state kgdial_state;

// A trained Walker. Threads may share it.
typedef struct kgdial_walker kgdial_walker;

// Which device was chosen, and why.
typedef struct {
  // The name that opens this device, such as "cpu" or "cuda:0".
  const char *name;
  // That name, with the device's model.
  const char *description;
  // Why it was chosen, in one line.
  const char *reason;
  // The error of each GPU that "auto" tried and could not use.
  const char *const *gpu_errors;
  // The length of `gpu_errors`.
  size_t gpu_error_count;
  // Whether it is a CUDA or wgpu device.
  bool is_gpu;
} kgdial_device_info;

// How a graph is read. Each field may be NULL, for its default.
typedef struct {
  // The table's column of names.
  const char *name_column;
  // A file with rows of `synonym,value` or `attribute,synonym,value`.
  const char *synonyms;
  // Rank only the entities with this value, such as "Restaurant" or "type=Restaurant".
  const char *entity_type;
} kgdial_ikg_options;

// An entity that may be the user's goal.
typedef struct {
  // Its name, which others may share.
  const char *name;
  // Its place among the file's entities, from 0.
  size_t index;
  // What ranks it.
  double log_odds;
  // The same as a probability. On a large graph it is close to 0.5.
  double probability;
  // The constraints that it meets, as "attribute=value" or "attribute!=value".
  const char *const *matches;
  size_t match_count;
  // Those that it does not meet.
  const char *const *misses;
  size_t miss_count;
} kgdial_entity;

// Entities, best first. There are none if the state has no evidence that the graph knows.
typedef struct {
  const kgdial_entity *entities;
  size_t entity_count;
  // Whether mean field settled.
  bool converged;
} kgdial_ranking;

// A ranking for each state of a batch, in order.
typedef struct {
  const kgdial_ranking *rankings;
  size_t count;
} kgdial_rankings;

// How strongly one value is believed to be part of the user's goal.
typedef struct {
  const char *value;
  double log_odds;
  double probability;
  // Its part of the support for all the attribute's values.
  double share;
} kgdial_belief;

// Values of an attribute, likeliest first.
typedef struct {
  const kgdial_belief *beliefs;
  size_t count;
} kgdial_beliefs;

// An attribute and one of its values. The attribute "name" means an entity itself.
typedef struct {
  const char *attribute;
  const char *value;
} kgdial_slot;

// One reading of what the user said.
typedef struct {
  // The values that the user wants.
  const kgdial_slot *inform;
  size_t inform_count;
  // The values that the user rules out.
  const kgdial_slot *deny;
  size_t deny_count;
  // The attributes that no longer matter.
  const char *const *dontcare;
  size_t dontcare_count;
  // From 0 to 1. A sure turn is one hypothesis with 1.
  float confidence;
} kgdial_hypothesis;

// How a turn is taken in. Zeros are the defaults.
typedef struct {
  // What it does to earlier evidence: KGDIAL_REPLACE, KGDIAL_IDENTITY or KGDIAL_DECAY.
  uint32_t transition;
  // Under KGDIAL_DECAY, what is left of earlier evidence, from 0 to 1.
  float decay;
  // Accept values that the graph lacks. Every result then lists them as missed.
  bool allow_unknown;
} kgdial_tracking;

// A point in a conversation.
typedef struct {
  // The last utterance.
  const char *text;
  // The utterances before it, oldest first.
  const char *const *history;
  size_t history_count;
  // The entities to walk from. With none, they are linked from the utterances.
  const char *const *entities;
  size_t entity_count;
} kgdial_query;

// An entity that walks began at.
typedef struct {
  const char *entity;
  // How likely it is to be the one meant.
  float probability;
} kgdial_start;

// An edge of a path.
typedef struct {
  const char *subject;
  const char *relation;
  const char *object;
} kgdial_step;

// An entity worth saying next, and the best way to it.
typedef struct {
  const char *entity;
  // A probability, but for the presets with a hinge loss.
  float score;
  const kgdial_step *path;
  size_t step_count;
} kgdial_answer;

// The answers to a query, best first. Both lists are empty if it names no entity.
typedef struct {
  const kgdial_start *starts;
  size_t start_count;
  const kgdial_answer *answers;
  size_t answer_count;
} kgdial_reply;

// What came of one query of a batch.
typedef struct {
  kgdial_status status;
  // NULL if the status is KGDIAL_OK.
  const char *error;
  // Empty unless the status is KGDIAL_OK.
  kgdial_reply reply;
} kgdial_outcome;

// What came of each query of a batch, in order.
typedef struct {
  const kgdial_outcome *outcomes;
  size_t count;
} kgdial_outcomes;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0". Do not free it.
const char *kgdial_version(void);

// Opens "auto", "cpu", "cuda", "cuda:N", "wgpu" or "wgpu:N". A `threads` of 1 keeps each
// call on its caller's thread, and 0 takes one for each core.
//
// In a process that was forked after a GPU driver was initialized, "auto" takes the CPU. Opening a
// GPU, or computing on an inherited one, is KGDIAL_DEVICE. Inherited handles can still be freed.
kgdial_status kgdial_device_open(const char *name, size_t threads, kgdial_device **device);

// Tells which device `kgdial_device_open` chose, and why.
kgdial_status kgdial_device_get_info(const kgdial_device *device, kgdial_device_info **info);

// Frees a device's information.
void kgdial_device_info_free(kgdial_device_info *info);

// Frees a device's handle.
void kgdial_device_free(kgdial_device *device);

// Reads a table, triples, RDF or a model from `kgdial ikg train`, and puts it on a device.
// `options` may be NULL.
kgdial_status kgdial_ikg_open(const char *path,
                              const kgdial_ikg_options *options,
                              const kgdial_device *device,
                              kgdial_ikg **ikg);

// Frees a graph's handle.
void kgdial_ikg_free(kgdial_ikg *ikg);

// Makes a ranker. Keep it between turns: it holds the compiled programs.
kgdial_status kgdial_ranker_new(const kgdial_ikg *ikg, kgdial_ranker **ranker);

// Frees a ranker.
void kgdial_ranker_free(kgdial_ranker *ranker);

// Prepares a ranker for `top` entities, so that its first turn is as quick as the rest.
kgdial_status kgdial_ranker_warm_up(kgdial_ranker *ranker, size_t top);

// Gives the `top` entities that fit a dialog best.
kgdial_status kgdial_ranker_rank(kgdial_ranker *ranker,
                                 const kgdial_state *state,
                                 size_t top,
                                 kgdial_ranking **ranking);

// Frees a ranking from kgdial_ranker_rank, with all that it points to.
void kgdial_ranking_free(kgdial_ranking *ranking);

// Ranks for many dialogs together, for throughput.
kgdial_status kgdial_ranker_rank_all(kgdial_ranker *ranker,
                                     const kgdial_state *const *states,
                                     size_t state_count,
                                     size_t top,
                                     kgdial_rankings **rankings);

// Frees the rankings of a batch.
void kgdial_rankings_free(kgdial_rankings *rankings);

// Gives the `top` likeliest values of an attribute, which tells a dialog policy what is worth asking.
kgdial_status kgdial_ranker_beliefs(kgdial_ranker *ranker,
                                    const kgdial_state *state,
                                    const char *attribute,
                                    size_t top,
                                    kgdial_beliefs **beliefs);

// Frees beliefs.
void kgdial_beliefs_free(kgdial_beliefs *beliefs);

// The message of this thread's last failed call, or "". It lasts until the thread's next failure.
// Do not free it.
const char *kgdial_last_error(void);

// Makes the state of a dialog that has not begun.
kgdial_status kgdial_state_new(kgdial_state **state);

// Frees a state.
void kgdial_state_free(kgdial_state *state);

// Takes in a turn, given as its rival readings. `tracking` may be NULL. On failure the state is unchanged.
kgdial_status kgdial_state_advance(kgdial_state *state,
                                   const kgdial_ikg *ikg,
                                   const kgdial_hypothesis *hypotheses,
                                   size_t hypothesis_count,
                                   const kgdial_tracking *tracking);

// Writes a state as the JSON that the command, the server and Python use. Free it with kgdial_string_free.
kgdial_status kgdial_state_to_json(const kgdial_state *state,
                                   char **json);

// Makes a state from its JSON.
kgdial_status kgdial_state_from_json(const char *json, kgdial_state **state);

// Frees a string from kgdial_state_to_json, whose length must not have been changed.
void kgdial_string_free(char *string);

// Reads a model that `kgdial walker train` wrote, and puts it on a device.
kgdial_status kgdial_walker_open(const char *path,
                                 const kgdial_device *device,
                                 kgdial_walker **walker);

// Frees a Walker's handle.
void kgdial_walker_free(kgdial_walker *walker);

// Makes a session. Keep it between turns: it holds the compiled programs.
kgdial_status kgdial_session_new(const kgdial_walker *walker, kgdial_session **session);

// Frees a session.
void kgdial_session_free(kgdial_session *session);

// Prepares a session for `top` answers, so that its first turn is as quick as the rest.
kgdial_status kgdial_session_warm_up(kgdial_session *session, size_t top);

// Gives the `top` best answers to a query, for `top` from 1 to 1,000.
kgdial_status kgdial_session_ask(kgdial_session *session,
                                 const kgdial_query *query,
                                 size_t top,
                                 kgdial_reply **reply);

// Frees a reply from kgdial_session_ask, with all that it points to.
void kgdial_reply_free(kgdial_reply *reply);

// Answers many queries together, for throughput. A bad query has its own status, and spoils no other.
kgdial_status kgdial_session_ask_all(kgdial_session *session,
                                     const kgdial_query *queries,
                                     size_t query_count,
                                     size_t top,
                                     kgdial_outcomes **outcomes);

// Frees the outcomes of a batch, with their replies and messages.
void kgdial_outcomes_free(kgdial_outcomes *outcomes);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* KGDIAL_H */
