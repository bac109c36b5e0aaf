//! Connects a server to the mock provider, and puts a load on it. It reads no config, so it cannot reach a real
//! provider.

mod collector;
mod load;
mod mock_setup;
mod progress;
mod rig;

pub use self::load::{Figures, Load, check_provider, job, tenant};
pub use self::mock_setup::{ACCOUNT, MockSetup, post};
pub use self::progress::{byte_progress, progress};
pub use self::rig::{PROVIDER, Rig, ServerProcess, Setup};
