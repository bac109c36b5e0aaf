//! Generates the API with protox, so that no protoc is needed.

use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=pubtx");
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_imports(true).include_source_info(true);
    compiler.open_files(
        ["publish", "operator", "account", "adapter"].map(|name| format!("pubtx/v1/{name}.proto")),
    )?;
    fs::write(
        Path::new(&env::var("OUT_DIR")?).join("descriptors.bin"),
        compiler.encode_file_descriptor_set(),
    )?;
    let files = compiler.file_descriptor_set();
    let mut table = String::from("&[");
    let outermost = files.file.iter().flat_map(|file| &file.message_type);
    let mut left = Vec::from_iter(outermost.map(|message| (message.name().to_owned(), message)));
    while let Some((name, message)) = left.pop() {
        // A map's entry is a nested message, and the only way to the fields of the map's values.
        left.extend(message.nested_type.iter().map(|inner| (format!("{name}.{}", inner.name()), inner)));
        let fields: Vec<_> =
            message.field.iter().map(|field| (field.number(), without_package(field.type_name()))).collect();
        table += &format!("({name:?}, &{fields:?}),");
    }
    fs::write(Path::new(&env::var("OUT_DIR")?).join("fields.rs"), table + "]")?;

    let mut config = tonic_prost_build::Config::new();
    config.enable_type_names();
    let builder = tonic_prost_build::configure().btree_map(".").codec_path("crate::codec::StrictCodec");
    Ok(builder.compile_fds_with_config(files, config)?)
}

fn without_package(type_name: &str) -> &str {
    type_name.trim_start_matches(".pubtx.v1.").trim_start_matches(".google.protobuf.")
}
