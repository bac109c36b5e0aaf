//! Lists `profiles/`, so that a new profile is one new file.

use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=profiles");
    let mut entries = Vec::new();
    for file in fs::read_dir("profiles")? {
        if let Some(name) = file?.file_name().to_string_lossy().strip_suffix(".toml") {
            entries.push(format!(
                r#"("{name}", include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/profiles/{name}.toml"))),"#
            ));
        }
    }
    entries.sort();
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("profiles.rs"), format!("&[{}]", entries.concat()))?)
}
