//! Standard output and error, when they are pipes.

/// Makes the program end in silence when its reader does, as `cat` does before `head`. Rust ignores
/// the signal that does this, and `println!` then panics.
pub fn end_with_the_reader() {
    #[cfg(unix)]
    // SAFETY: the default action runs none of the program's code.
    unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
    }
}
