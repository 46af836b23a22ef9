//! Hints to the second-level cache.

use cubecl::ir::dialect::memory::{IndexOp, StoreOp};
use cubecl::prelude::*;

use super::{op, unset};

#[cube]
pub fn prefetch<T: CubePrimitive>(buffer: &[T], index: usize) {
    intrinsic!(|scope| {
        let address = buffer.__expand_index_method(scope, index).value(scope);
        op::emit(scope, "prefetch.global.L2 [$0];", &[], &[address]);
    })
}

/// Loads the four `words` of chunk `index`, and has the cache evict other lines before theirs.
#[cube]
pub fn load_evict_last<T: CubePrimitive>(words: &mut Array<u32>, chunks: &[T], index: usize) {
    intrinsic!(|scope| {
        let address = chunks.__expand_index_method(scope, index).value(scope);
        let text = "{ .reg .b64 policy; createpolicy.fractional.L2::evict_last.b64 policy, 1.0; \
                    ld.global.nc.L2::cache_hint.v4.b32 {$0, $1, $2, $3}, [$4], policy; }";
        let loaded = op::emit(scope, text, &[unset(scope); 4], &[address]);
        let words = words.__extract_list(scope);
        for (slot, word) in loaded.into_iter().enumerate() {
            let slot = scope.const_usize(slot);
            let to = scope.register_with_result(&IndexOp::new(scope.ctx_mut(), words, slot, None));
            scope.register(&StoreOp::new(scope.ctx_mut(), to, word));
        }
    })
}
