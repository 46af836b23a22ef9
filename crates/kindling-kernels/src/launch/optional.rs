//! An argument that a kernel is compiled with or without.
//!
//! CubeCL's `ComptimeOption` hashes what it holds, but not whether it holds anything. The kernel cache
//! on disk goes by that hash alone, so it would take a kernel of `(Some, None)` for one of
//! `(None, Some)`. Every enum that derives `CubeLaunch` has that fault.

use cubecl::prelude::*;
use cubecl::unexpanded;

#[derive(CubeType)]
#[expect(dead_code, reason = "only a launch makes one, in its expanded form")]
pub(crate) enum Optional<T: CubeType> {
    None,
    Some(T),
}

impl<T: LaunchArg> LaunchArg for Optional<T> {
    type RuntimeArg = Option<T::RuntimeArg>;
    type CompilationArg = Option<T::CompilationArg>;

    fn register(arg: Self::RuntimeArg, launcher: &mut KernelLauncher) -> Self::CompilationArg {
        arg.map(|arg| T::register(arg, launcher))
    }

    fn expand(arg: &Self::CompilationArg, builder: &mut KernelBuilder) -> OptionalExpand<T> {
        match arg {
            Some(arg) => OptionalExpand::Some(T::expand(arg, builder)),
            None => OptionalExpand::None,
        }
    }
}

impl<T: CubeType> Optional<T> {
    pub fn is_some(&self) -> bool {
        matches!(self, Self::Some(_))
    }

    pub fn unwrap(&self) -> &T {
        unexpanded!()
    }
}

impl<T: CubeType> OptionalExpand<T> {
    pub fn is_some(&self) -> bool {
        matches!(self, Self::Some(_))
    }

    pub fn __expand_is_some_method(&self, _: &Scope) -> bool {
        self.is_some()
    }

    pub fn __expand_unwrap_method(&self, _: &Scope) -> &T::ExpandType {
        match self {
            Self::Some(value) => value,
            Self::None => panic!("the kernel was launched without an argument that it needs"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasher, RandomState};

    use super::*;

    #[test]
    fn kernels_that_differ_only_in_what_is_absent_hash_apart() {
        type Compiled = <Optional<u32> as LaunchArg>::CompilationArg;
        let (with, without): (Compiled, Compiled) = (Some(()), None);
        let state = RandomState::new();
        assert_ne!(
            state.hash_one([with, without]),
            state.hash_one([without, with])
        );
    }
}
