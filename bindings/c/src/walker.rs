//! Walker turns.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Arc;

use kgdial::walker::{Options, Query, Reply, Session, Walker};
use kgdial::{Error, Result};

use crate::arguments::{list, required, text, texts};
use crate::device::kgdial_device;
use crate::results::{Arena, free, give};
use crate::status::{create, guard, kgdial_status, release};

/// A trained Walker. Threads may share it.
pub struct kgdial_walker(Arc<Walker>);

/// A handle for asking a Walker, with its own scratch memory. One thread at a time may use it.
pub struct kgdial_session(OwnedSession);

self_cell::self_cell!(
    struct OwnedSession {
        owner: Arc<Walker>,
        #[not_covariant]
        dependent: Session,
    }
);

/// A point in a conversation.
#[repr(C)]
pub struct kgdial_query {
    /// The last utterance.
    pub text: *const c_char,
    /// The utterances before it, oldest first.
    pub history: *const *const c_char,
    pub history_count: usize,
    /// The entities to walk from. With none, they are linked from the utterances.
    pub entities: *const *const c_char,
    pub entity_count: usize,
}

/// An entity that walks began at.
#[repr(C)]
pub struct kgdial_start {
    pub entity: *const c_char,
    /// How likely it is to be the one meant.
    pub probability: f32,
}

/// An edge of a path.
#[repr(C)]
pub struct kgdial_step {
    pub subject: *const c_char,
    pub relation: *const c_char,
    pub object: *const c_char,
}

/// An entity worth saying next, and the best way to it.
#[repr(C)]
pub struct kgdial_answer {
    pub entity: *const c_char,
    /// A probability, but for the presets with a hinge loss.
    pub score: f32,
    pub path: *const kgdial_step,
    pub step_count: usize,
}

/// The answers to a query, best first. Both lists are empty if it names no entity.
#[repr(C)]
pub struct kgdial_reply {
    pub starts: *const kgdial_start,
    pub start_count: usize,
    pub answers: *const kgdial_answer,
    pub answer_count: usize,
}

/// What came of one query of a batch.
#[repr(C)]
pub struct kgdial_outcome {
    pub status: kgdial_status,
    /// NULL if the status is KGDIAL_OK.
    pub error: *const c_char,
    /// Empty unless the status is KGDIAL_OK.
    pub reply: kgdial_reply,
}

/// What came of each query of a batch, in order.
#[repr(C)]
pub struct kgdial_outcomes {
    pub outcomes: *const kgdial_outcome,
    pub count: usize,
}

/// Reads a model that `kgdial walker train` wrote, and puts it on a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kgdial_walker_open(
    path: *const c_char,
    device: Option<&kgdial_device>,
    walker: Option<&mut MaybeUninit<Option<Box<kgdial_walker>>>>,
) -> kgdial_status {
    create(walker, || {
        // SAFETY: by the contract, `path` is null or a C string.
        let path = unsafe { text(path, "path") }?;
        Ok(kgdial_walker(Arc::new(Walker::open(path, &required(device, "device")?.device)?)))
    })
}

/// Frees a Walker's handle.
#[unsafe(no_mangle)]
pub extern "C" fn kgdial_walker_free(walker: Option<Box<kgdial_walker>>) {
    release(walker);
}

/// Makes a session. Keep it between turns: it holds the compiled programs.
#[unsafe(no_mangle)]
pub extern "C" fn kgdial_session_new(
    walker: Option<&kgdial_walker>,
    session: Option<&mut MaybeUninit<Option<Box<kgdial_session>>>>,
) -> kgdial_status {
    create(session, || {
        let walker = Arc::clone(&required(walker, "walker")?.0);
        Ok(kgdial_session(OwnedSession::new(walker, |walker| walker.session())))
    })
}

/// Frees a session.
#[unsafe(no_mangle)]
pub extern "C" fn kgdial_session_free(session: Option<Box<kgdial_session>>) {
    release(session);
}

/// Prepares a session for `top` answers, so that its first turn is as quick as the rest.
#[unsafe(no_mangle)]
pub extern "C" fn kgdial_session_warm_up(
    session: Option<&mut kgdial_session>,
    top: usize,
) -> kgdial_status {
    guard(|| using(session, |session| session.warm_up(options(top))))
}

/// Gives the `top` best answers to a query, for `top` from 1 to 1,000.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kgdial_session_ask(
    session: Option<&mut kgdial_session>,
    query: Option<&kgdial_query>,
    top: usize,
    reply: Option<&mut MaybeUninit<*mut kgdial_reply>>,
) -> kgdial_status {
    give(reply, |arena| {
        // SAFETY: by the contract, the query's pointers are sound.
        let query = unsafe { required(query, "query")?.read() }?;
        let reply = using(session, |session| session.ask(&query, options(top)))?;
        Ok(view(arena, &reply))
    })
}

/// Frees a reply from kgdial_session_ask, with all that it points to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kgdial_reply_free(reply: *mut kgdial_reply) {
    // SAFETY: by the contract, it is null or a live result.
    unsafe { free(reply) }
}

/// Answers many queries together, for throughput. A bad query has its own status, and spoils no other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kgdial_session_ask_all(
    session: Option<&mut kgdial_session>,
    queries: *const kgdial_query,
    query_count: usize,
    top: usize,
    outcomes: Option<&mut MaybeUninit<*mut kgdial_outcomes>>,
) -> kgdial_status {
    give(outcomes, |arena| {
        // SAFETY: by the contract, the list and its queries' pointers are sound.
        let read: Vec<_> =
            unsafe { list(queries, query_count, "queries")?.iter().map(|it| it.read()).collect() };
        let readable: Vec<Query> = read.iter().flatten().cloned().collect();
        let mut replies = using(session, |it| it.ask_all(&readable, options(top)))?.into_iter();
        let replies: Vec<Result<Reply>> = (read.into_iter())
            .map(|query| query.and_then(|_| replies.next().expect("a reply for each query")))
            .collect();
        let outcomes = arena.list(&replies, |reply| outcome(arena, reply.as_ref()));
        Ok(kgdial_outcomes { outcomes, count: replies.len() })
    })
}

/// Frees the outcomes of a batch, with their replies and messages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kgdial_outcomes_free(outcomes: *mut kgdial_outcomes) {
    // SAFETY: by the contract, it is null or a live result.
    unsafe { free(outcomes) }
}

fn using<T>(
    session: Option<&mut kgdial_session>,
    call: impl FnOnce(&mut Session<'_>) -> Result<T>,
) -> Result<T> {
    required(session, "session")?.0.with_dependent_mut(|_, session| call(session))
}

fn options(top: usize) -> Options {
    Options { top, ..Options::default() }
}

impl kgdial_query {
    /// # Safety
    /// Its pointers keep the contract.
    unsafe fn read(&self) -> Result<Query> {
        // SAFETY: the caller vouches for them.
        unsafe {
            Ok(Query {
                text: text(self.text, "text")?.to_owned(),
                history: texts(self.history, self.history_count, "history")?,
                entities: texts(self.entities, self.entity_count, "entities")?,
            })
        }
    }
}

fn outcome(arena: &Arena, reply: Result<&Reply, &Error>) -> kgdial_outcome {
    match reply {
        Ok(reply) => kgdial_outcome {
            status: kgdial_status::KGDIAL_OK,
            error: std::ptr::null(),
            reply: view(arena, reply),
        },
        Err(error) => kgdial_outcome {
            status: error.into(),
            error: arena.text(&error.to_string()),
            reply: view(arena, &Reply { starts: Vec::new(), answers: Vec::new() }),
        },
    }
}

fn view(arena: &Arena, Reply { starts, answers }: &Reply) -> kgdial_reply {
    let step = |names: &[String; 3]| {
        let [subject, relation, object] = names.each_ref().map(|name| arena.text(name));
        kgdial_step { subject, relation, object }
    };
    kgdial_reply {
        starts: arena.list(starts, |start| kgdial_start {
            entity: arena.text(&start.entity),
            probability: start.probability,
        }),
        start_count: starts.len(),
        answers: arena.list(answers, |answer| kgdial_answer {
            entity: arena.text(&answer.entity),
            score: answer.score,
            path: arena.list(&answer.path, step),
            step_count: answer.path.len(),
        }),
        answer_count: answers.len(),
    }
}
