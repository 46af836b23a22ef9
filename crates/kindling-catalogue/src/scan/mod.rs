//! Scans, each as a serial loop over one sequence at a time.

pub mod oracle;
