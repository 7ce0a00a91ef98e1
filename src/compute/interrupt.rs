//! Stopping long work from outside.

use std::cell::RefCell;

use crate::{Error, Result};

type ShouldStop = Box<dyn FnMut() -> bool>;

thread_local! {
    /// One for each call under way, outermost first.
    static SHOULD_STOP: RefCell<Vec<ShouldStop>> = const { RefCell::new(Vec::new()) };
}

/// Does `work`, and asks `should_stop` before each run of a [`Program`](super::Program) on this
/// thread. A run that it stops ends in [`Error::Interrupted`], and so does the training,
/// evaluation or batch of queries that made it. In nested calls, any of them can stop it.
///
/// ```
/// use std::time::{Duration, Instant};
///
/// use kgdial::compute::{Device, interruptible};
/// use kgdial::embed::{self, Settings};
/// use kgdial::graph::Graph;
///
/// let graph = Graph::from_triples([["Emma", "written_by", "Jane Austen"]]);
/// let (device, endless) = (Device::cpu(1)?, Settings { epochs: 1_000_000, ..Settings::default() });
/// let deadline = Instant::now() + Duration::from_millis(5);
/// let trained = interruptible(
///     move || Instant::now() > deadline,
///     || embed::train(&graph, &endless, &device, &mut |_, _| {}),
/// );
/// assert!(matches!(trained, Err(kgdial::Error::Interrupted)));
/// # Ok::<(), kgdial::Error>(())
/// ```
pub fn interruptible<T>(
    should_stop: impl FnMut() -> bool + 'static,
    work: impl FnOnce() -> T,
) -> T {
    struct Withdraw;
    impl Drop for Withdraw {
        fn drop(&mut self) {
            SHOULD_STOP.with_borrow_mut(Vec::pop);
        }
    }
    SHOULD_STOP.with_borrow_mut(|all| all.push(Box::new(should_stop)));
    let _withdraw = Withdraw;
    work()
}

pub(super) fn check() -> Result<()> {
    // Taken out for the call, which may itself run a program.
    let Ok(mut all) = SHOULD_STOP.try_with(RefCell::take) else { return Ok(()) };
    let stops = all.iter_mut().any(|should_stop| should_stop());
    SHOULD_STOP.set(all);
    if stops { Err(Error::Interrupted) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outer_call_can_stop_the_work_of_an_inner_one() {
        assert!(interruptible(|| true, || interruptible(|| false, check)).is_err());
        assert!(interruptible(|| false, || interruptible(|| true, check)).is_err());
        assert!(interruptible(|| false, || interruptible(|| true, || check)()).is_ok());
    }
}
