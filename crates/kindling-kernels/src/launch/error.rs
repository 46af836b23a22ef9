use cubecl::ir::ElemType;

/// The reason that an op refused its arguments.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KernelError {
    /// The op needs 64-bit indices, and the runtime has none.
    #[error("{elements} elements need 64-bit indices, which the {runtime} runtime does not have")]
    Unaddressable {
        /// The size of the largest tensor involved.
        elements: usize,
        /// The runtime's name.
        runtime: &'static str,
    },
    /// A tensor's type is not one that the op takes.
    #[error("`{argument}` has type {found}, but {expected} is needed")]
    Type {
        /// The argument's name.
        argument: &'static str,
        /// Its type.
        found: ElemType,
        /// What the op takes.
        expected: String,
    },
    /// A tensor's shape does not fit the other arguments.
    #[error("`{argument}` has shape {found:?}, but {expected} is needed")]
    Shape {
        /// The argument's name.
        argument: &'static str,
        /// Its shape.
        found: Vec<usize>,
        /// What would fit.
        expected: String,
    },
    /// An argument other than a tensor is out of range.
    #[error("{0}")]
    Argument(String),
}
