//! Where long work runs, so that it does not hold up other users' calls.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::Error;

#[derive(Clone)]
pub struct Workers(Arc<Semaphore>);

impl Workers {
    /// One for each core. More would only take the cores from short calls.
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from))))
    }

    /// Runs a short `task` here, and a long one on a thread of its own.
    /// A caller that gives up while it waits for one leaves nothing behind.
    pub async fn run<T: Send + 'static>(
        &self,
        is_long: bool,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        if !is_long {
            return Ok(task());
        }
        let permit = self.0.clone().acquire_owned().await;
        Ok(tokio::task::spawn_blocking(move || (task(), drop(permit)).0).await?)
    }
}
