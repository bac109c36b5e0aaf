//! The built-in profiles: every file under `profiles/`. Their `##` comments are for users, and become
//! docs/reference/providers.md.

/// Each name with its TOML.
pub const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/profiles.rs"));

pub fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(candidate, _)| *candidate == name).map(|(_, text)| *text)
}
