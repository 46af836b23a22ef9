//! Reading files as people have them. What cannot be read is refused with its file, line and cause.

pub mod conllu;
pub mod plain;
mod source;
pub mod table;

pub use source::{MAX_FILE_BYTES, MAX_LINE_BYTES, MAX_WORDS, Source};
