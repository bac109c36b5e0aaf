//! Remembers whose a secret is, so that the provider is seldom asked.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pubtx_contract::{Identified, SecretOwner};
use secrecy::{ExposeSecret, SecretString};

/// Some providers serve an expired secret as a stranger's, and only this question shows that.
const KEPT_FOR: Duration = Duration::from_secs(300);

/// What the provider last said of an account's secret.
#[derive(Default)]
pub(crate) struct Owners {
    latest: Mutex<Option<Asked>>,
    /// Locked during a request, so that those who wait share its answer.
    asking: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
struct Asked {
    secret: Arc<SecretString>,
    answer: Identified,
    at: Instant,
}

impl Owners {
    fn asked(&self, secret: &SecretString) -> Option<Asked> {
        self.latest
            .lock()
            .as_ref()
            .filter(|asked| {
                asked.secret.expose_secret() == secret.expose_secret() && asked.at.elapsed() < KEPT_FOR
            })
            .cloned()
    }

    pub fn of(&self, secret: &SecretString) -> SecretOwner {
        self.asked(secret)
            .and_then(|asked| asked.answer.ok())
            .map_or(SecretOwner::Unchecked, |owner| owner.map_or(SecretOwner::Assumed, SecretOwner::Account))
    }

    /// Awaits `ask`, unless the owner is known or someone else has asked meanwhile.
    pub async fn identify(
        &self,
        secret: &Arc<SecretString>,
        ask: impl Future<Output = Identified>,
    ) -> Identified {
        let began = Instant::now();
        let _asking = self.asking.lock().await;
        if let Some(asked) = self.asked(secret).filter(|asked| asked.answer.is_ok() || asked.at > began) {
            return asked.answer;
        }
        let answer = ask.await;
        *self.latest.lock() =
            Some(Asked { secret: secret.clone(), answer: answer.clone(), at: Instant::now() });
        answer
    }
}
