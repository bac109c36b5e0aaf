//! Keeps the work on a large payload off the threads that answer calls and wait for providers, where
//! it would turn other transactions' answers into timeouts.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::Engine;

/// Parsing this much takes about as long as handing it to another thread and back.
const LIGHT_BYTES: usize = 32 << 10;

pub(crate) struct HeavyWork(Arc<Semaphore>);

impl Default for HeavyWork {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self(Arc::new(Semaphore::new(cores.div_ceil(2))))
    }
}

impl Engine {
    /// Runs `work`, whose cost goes by `bytes` of payload. `None` if the process is ending.
    pub async fn on_payload<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        if bytes <= LIGHT_BYTES {
            return Some(work());
        }
        let core = self.heavy_work.0.clone().acquire_owned().await.ok()?;
        let task = tokio::task::spawn_blocking(move || {
            // The core stays taken until the work ends, even if its caller has hung up.
            let _core = core;
            work()
        });
        task.await.ok()
    }
}
