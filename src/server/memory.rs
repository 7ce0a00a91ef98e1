//! Bounds the memory of unsent replies, and returns that of replaced models.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, Response};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::body::Json;
use super::problem::Problem;

const MAX_UNSENT_BYTES: usize = 64 << 20;
/// A reply up to this size is always sent: the connection limit bounds their total.
const MAX_UNCOUNTED_BYTES: usize = 64 << 10;

/// One permit for each byte of a large reply that is not yet written to its socket.
pub(super) struct ReplyBudget(Arc<Semaphore>);

struct CountedReply {
    bytes: Vec<u8>,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for CountedReply {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl ReplyBudget {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(MAX_UNSENT_BYTES)))
    }

    /// A response that holds its permits until it is written or dropped, or a 503 if there are too few.
    pub fn create_response(&self, Json(mut bytes): Json) -> Result<Response, Problem> {
        if bytes.len() <= MAX_UNCOUNTED_BYTES {
            return Ok(Json(bytes).into_response());
        }
        let permit =
            self.0.clone().try_acquire_many_owned(bytes.len().min(MAX_UNSENT_BYTES) as u32);
        let _permit = permit
            .map_err(|_| Problem::busy("too many large replies are unread; try again shortly"))?;
        bytes.shrink_to_fit();
        let body = Body::from(Bytes::from_owner(CountedReply { bytes, _permit }));
        Ok(Json(Vec::new()).into_response().map(|_| body))
    }
}

/// Returns freed pages to the operating system. glibc otherwise keeps them in each thread's arena.
pub(super) fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` has no preconditions, and is thread-safe.
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_replies_are_rejected_while_unsent_ones_fill_the_budget() {
        let budget = ReplyBudget::new();
        let respond = |byte_count| budget.create_response(Json(vec![0; byte_count]));
        let unsent_response = respond(MAX_UNSENT_BYTES).unwrap();
        assert_eq!(respond(MAX_UNCOUNTED_BYTES + 1).unwrap_err().status, 503);
        assert!(respond(MAX_UNCOUNTED_BYTES).is_ok());
        drop(unsent_response);
        assert!(respond(MAX_UNCOUNTED_BYTES + 1).is_ok());
    }
}
