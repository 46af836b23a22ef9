//! The row ops of a transformer, on inputs that break other libraries.

mod cross_entropy;
mod linear_loss;
mod norms;
mod rotary;
