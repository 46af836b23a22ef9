//! Every program in one executable, which runs the one that it was called as.
//!
//! `cargo xtask gpu-pack` ships this with a link for each program, because each executable that
//! links the CUDA runtime carries its own copy of LLVM.

use std::env;
use std::path::PathBuf;

use anyhow::{Result, bail};

type Main = fn() -> Result<()>;

macro_rules! programs {
    ($($name:ident = $path:literal,)*) => {
        $(#[path = $path] mod $name;)*
        const PROGRAMS: &[(&str, Main)] = &[$((stringify!($name), $name::main)),*];
    };
}

programs! {
    bench = "../../../../benches/ops/main.rs",
    byte_lm = "../../../../examples/byte_lm/main.rs",
    cross_backend = "../../../../examples/cross_backend/main.rs",
    digits = "../../../../examples/digits/main.rs",
    embed = "../../../../examples/embed.rs",
    graph = "../../../../examples/graph/main.rs",
    intent = "../../../../examples/intent.rs",
    llama = "../../../../examples/llama.rs",
    min_gru = "../../../../examples/min_gru/main.rs",
    models = "../../../../benches/models/main.rs",
    tagger = "../../../../examples/tagger/main.rs",
}

fn main() -> Result<()> {
    let mut args = env::args_os();
    let called_as = PathBuf::from(args.next().unwrap_or_default());
    if let Some((_, main)) = PROGRAMS.iter().find(|(name, _)| called_as.ends_with(name)) {
        return main();
    }
    if args.next().is_none_or(|arg| arg != "--list") {
        bail!("call this through a link named after a program; --list prints their names");
    }
    for (name, _) in PROGRAMS {
        println!("{name}");
    }
    Ok(())
}
