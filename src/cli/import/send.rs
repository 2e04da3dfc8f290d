//! Calling the server until it answers.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::ProgressBar;
use tonic::{Code, Response, Status};

use crate::cli::client::{explain, is_transport};
use crate::cli::terminal;

/// Half of the 10 minutes for which the server remembers a request id.
const RETRY_FOR: Duration = Duration::from_secs(300);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Repeats `call` while the server is overloaded, restarting or out of reach.
pub async fn retrying<T, F>(progress: &ProgressBar, call: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<Response<T>, Status>>,
{
    let (started, mut pause) = (Instant::now(), Duration::from_millis(25));
    loop {
        let status = match call().await {
            Ok(response) => return Ok(response.into_inner()),
            Err(status) => status,
        };
        let may_pass = matches!(status.code(), Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled);
        if !(may_pass || is_transport(&status)) || started.elapsed() > RETRY_FOR {
            return Err(explain(&status));
        }
        // Once, when it has turned out to be more than a hiccup.
        if pause < LONGEST_PAUSE && pause * 2 >= LONGEST_PAUSE {
            progress.suspend(|| {
                terminal::note(format_args!("retrying for up to 5 minutes: {}", explain(&status)))
            });
        }
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
