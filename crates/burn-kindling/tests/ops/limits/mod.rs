//! What holds only if it holds at scale: huge tensors, many repeats, many threads and long runs.

mod huge;
mod job;
mod long_run;
mod repeats;
mod threads;
