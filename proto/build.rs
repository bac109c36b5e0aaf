//! Generates the API with protox, so that no protoc is needed.

use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=pubtx");
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_imports(true).include_source_info(true);
    compiler.open_files(["pubtx/v1/publish.proto", "pubtx/v1/operator.proto"])?;
    fs::write(
        Path::new(&env::var("OUT_DIR")?).join("descriptors.bin"),
        compiler.encode_file_descriptor_set(),
    )?;
    Ok(tonic_prost_build::configure().btree_map(".").compile_fds(compiler.file_descriptor_set())?)
}
