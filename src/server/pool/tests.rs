//! A model that runs only when told lets these tests see each batch, with no clock.

use axum::http::StatusCode;

use super::*;

/// Numbers batch with those of the same parity. 13 panics, and 15 is an error.
struct Echo {
    started: mpsc::Sender<Vec<u8>>,
    released: Mutex<mpsc::Receiver<()>>,
}

impl Model for Echo {
    const NAME: &'static str = "echo";
    type Request = u8;
    /// Whether a run was cut short.
    type Handle<'a> = bool;

    fn handle(&self) -> bool {
        false
    }

    fn warm_up(_: &mut bool) -> Result<()> {
        Ok(())
    }

    fn can_batch(first: &u8, other: &u8) -> bool {
        first % 2 == other % 2
    }

    fn answer(&self, is_spoilt: &mut bool, batch: &[&u8]) -> Result<Vec<Outcome>> {
        assert!(!std::mem::replace(is_spoilt, true));
        self.started.send(batch.iter().map(|&&it| it).collect()).unwrap();
        let _ = self.released.lock().unwrap().recv();
        assert!(!batch.contains(&&13));
        if batch.contains(&&15) {
            return Err(Error::Device("lost".into()));
        }
        *is_spoilt = false;
        Ok(batch.iter().map(|&&number| Ok(Json(vec![number]))).collect())
    }
}

/// A pool whose one worker is held on request 0, until the sender is dropped.
fn held(queue: usize) -> (Pool<Echo>, mpsc::Sender<()>, mpsc::Receiver<Vec<u8>>) {
    let ((started, batches), (hold, released)) = (mpsc::channel(), mpsc::channel());
    let timeout = Duration::from_millis(1);
    let config = Config { workers: 1, batch: 3, queue, timeout, ..Config::default() };
    let model = Echo { started, released: Mutex::new(released) };
    let pool = Pool::start(model, &config, &Metrics::new()).unwrap();
    let _first = pool.submit(0).unwrap();
    assert_eq!(batches.recv().unwrap(), [0], "a lone request starts with no other to join it");
    (pool, hold, batches)
}

fn answers(outcomes: Vec<oneshot::Receiver<Outcome>>) -> Vec<Option<u8>> {
    outcomes.into_iter().map(|it| Some(it.blocking_recv().ok()?.unwrap().0[0])).collect()
}

#[test]
fn waiting_requests_run_together_oldest_first_even_once_the_pool_is_replaced() {
    let (pool, hold, batches) = held(9);
    let outcomes = [1, 2, 3, 5, 4, 7].map(|number| pool.submit(number).unwrap());
    drop((pool, hold));
    assert_eq!(answers(outcomes.into()), [1, 2, 3, 5, 4, 7].map(Some));
    // The list ends only when the model is freed.
    assert_eq!(Vec::from_iter(batches), [vec![1, 3, 5], vec![2, 4], vec![7]]);
}

#[test]
fn a_full_queue_refuses_without_waiting_and_then_recovers() {
    let (pool, hold, _batches) = held(2);
    let outcomes = [1, 3].map(|number| pool.submit(number).unwrap());
    assert_eq!(pool.submit(5).unwrap_err().status, StatusCode::SERVICE_UNAVAILABLE);
    assert_eq!(pool.queue.metrics.queued.get(), 2);
    drop(hold);
    assert_eq!(answers(outcomes.into()), [Some(1), Some(3)]);
    assert_eq!(answers(vec![pool.submit(5).unwrap()]), [Some(5)]);
    assert_eq!(pool.queue.metrics.queued.get(), 0);
}

#[test]
fn a_request_that_waits_too_long_is_refused_and_never_run() {
    let (pool, hold, batches) = held(2);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    assert_eq!(runtime.block_on(pool.run(1)).unwrap_err().status, StatusCode::SERVICE_UNAVAILABLE);
    drop((pool, hold));
    assert_eq!(batches.iter().count(), 0);
}

#[test]
fn a_panic_or_an_error_costs_only_its_own_request() {
    let (pool, hold, _batches) = held(9);
    let outcomes = [1, 13, 3, 15, 5].map(|number| pool.submit(number).unwrap());
    drop(hold);
    assert_eq!(answers(outcomes.into()), [Some(1), None, Some(3), None, Some(5)]);
    assert_eq!(pool.queue.metrics.failures.get(), 2);
}
