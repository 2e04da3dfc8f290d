//! The threads that read sled, since a read may wait for the disk.
//!
//! A thread takes reads for as long as any wait, in the order in which they came. So a batch, which
//! asks in the order of its keys, costs few switches of thread and finds its neighbours' pages cached.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::faults::unwinding;

/// Each takes one of the runtime's blocking threads, of which there are four a core.
const THREADS_A_CORE: usize = 3;

struct Read {
    run: Box<dyn FnOnce() + Send>,
    /// Alive while its caller waits. The engine bounds those.
    caller: Weak<()>,
}

impl Read {
    fn is_wanted(&self) -> bool {
        self.caller.strong_count() > 0
    }
}

#[derive(Default)]
struct Queue {
    reads: VecDeque<Read>,
    threads: usize,
}

pub struct Readers {
    queue: Arc<Mutex<Queue>>,
    pub most_threads: usize,
}

impl Readers {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { queue: Arc::default(), most_threads: THREADS_A_CORE * cores }
    }

    /// A call that gives up while it waits leaves no read behind.
    pub async fn run<T: Send + 'static>(
        &self,
        read: impl FnOnce() -> sled::Result<T> + Send + 'static,
    ) -> sled::Result<T> {
        let ((reply, result), waiting) = (oneshot::channel(), Arc::new(()));
        self.push(Read {
            run: Box::new(move || _ = reply.send(unwinding(read))),
            caller: Arc::downgrade(&waiting),
        });
        result.await.unwrap_or_else(|_| Err(sled::Error::ReportableBug("a read was dropped".to_owned())))
    }

    fn push(&self, read: Read) {
        let mut queue = self.queue.lock();
        if queue.reads.len() == queue.reads.capacity() {
            queue.reads.retain(Read::is_wanted);
        }
        queue.reads.push_back(read);
        if queue.threads < self.most_threads {
            queue.threads += 1;
            drop(queue);
            let queue = self.queue.clone();
            tokio::task::spawn_blocking(move || {
                std::iter::from_fn(|| next(&queue)).filter(Read::is_wanted).for_each(|read| (read.run)())
            });
        }
    }
}

/// `None` ends the thread's turn.
fn next(queue: &Mutex<Queue>) -> Option<Read> {
    let mut queue = queue.lock();
    let read = queue.reads.pop_front();
    queue.threads -= usize::from(read.is_none());
    read
}
