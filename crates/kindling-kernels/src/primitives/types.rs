//! Types that a kernel binds at its launch. Naming them once saves passing them as generics through
//! every function, and lets a trait mention them.

mod defined {
    cubecl::define_scalar!(pub Acc);
    cubecl::define_scalar!(pub Stored);
    cubecl::define_scalar!(pub Loaded);
    cubecl::define_scalar!(pub Written);
    cubecl::define_scalar!(pub IndexType);
    cubecl::define_size!(pub Width);
}

/// The type that an [`Operator`](crate::scan::Operator) computes in, fixed at each launch: f32 for
/// halves and f32, f64 for f64, and for integers their own type, widened to 32 bits.
pub type Acc = defined::Acc;

/// The type of the tensors themselves.
pub(crate) type Stored = defined::Stored;

/// The type of an input, where that may differ from the result's.
pub(crate) type Loaded = defined::Loaded;

/// The type of a result, where that may differ from the inputs'.
pub(crate) type Written = defined::Written;

/// The integer type of a tensor of indices.
pub(crate) type IndexType = defined::IndexType;

/// The elements in a vector.
pub(crate) type Width = defined::Width;
