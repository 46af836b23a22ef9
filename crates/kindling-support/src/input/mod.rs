//! Reading files as people have them. What cannot be read is refused with its file, line and cause.

pub mod conllu;
pub mod documents;
pub mod graph;
mod invisible;
mod labels;
pub mod plain;
mod source;
pub mod table;
mod tokenizer;

pub use self::labels::Labels;
pub use self::source::Source;
