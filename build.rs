//! Generates the C header and sets up the shared library's identity.

use std::path::PathBuf;
use std::{env, error::Error, io::ErrorKind};

/// The dynamic loader shares one copy among everything that asks for this name.
const SONAME: &str = "libmemledger.so.0";

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);

    println!("cargo::rerun-if-changed=src/ffi/c");
    println!("cargo::rerun-if-changed=cbindgen.toml");
    cbindgen::Builder::new()
        .with_config(cbindgen::Config::from_file("cbindgen.toml")?)
        .with_src("src/ffi/c/mod.rs")
        .generate()?
        .write_to_file(out.join("memledger.h"));

    println!("cargo::rustc-env=MEMLEDGER_SONAME={SONAME}");
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" {
        // -Bsymbolic keeps this copy's function table out of another copy. nodelete keeps the
        // code mapped for threads that still have thread-local state to destroy.
        // Not rustc-cdylib-link-arg: Cargo would give this soname to dependent libraries too.
        println!("cargo::rustc-link-arg=-Wl,-soname,{SONAME},-Bsymbolic,-z,nodelete");

        // A program linked against the build directory looks for the soname there.
        let profile = out.ancestors().nth(3).ok_or("OUT_DIR is too shallow")?;
        match std::os::unix::fs::symlink("libmemledger.so", profile.join(SONAME)) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            _ => {}
        }
    }
    Ok(())
}
