//! The examples of the embedding bags.

use kindling_kernels::{KernelError, Launcher, TensorHandle};

fn table_gradient_example() {
    use cubecl::prelude::*;
    use kindling_kernels::embedding::*;
    /// From `grad`, `[bags, width]`, to the gradient of `table`, `[rows, width]`.
    fn max_gradient(
        launcher: &Launcher,
        table: &TensorHandle,
        lookups: &Lookups,
        grad: TensorHandle,
    ) -> Result<TensorHandle, KernelError> {
        let index = u32::elem_type_native();
        let (_, winners) = embedding_bag_with_indices(launcher, table, lookups, index)?;
        let pooled = PooledGrad {
            grad,
            mode: BagMode::Max,
            winners: Some(winners),
        };
        table_gradient(launcher, &pooled, lookups, table.shape()[0])
    }
}

fn weights_gradient_example() {
    use kindling_kernels::embedding::{BagMode, Lookups, PooledGrad, weights_gradient};
    /// One number for each id: its row of `table`, dotted with its bag's row of `grad`.
    fn gradient(
        launcher: &Launcher,
        table: &TensorHandle,
        lookups: &Lookups,
        grad: TensorHandle,
    ) -> Result<TensorHandle, KernelError> {
        // The forward pass was `embedding_bag(launcher, table, lookups, BagMode::Sum)`.
        let pooled = PooledGrad {
            grad,
            mode: BagMode::Sum,
            winners: None,
        };
        weights_gradient(launcher, &pooled, lookups, table)
    }
}

fn embedding_bag_example() {
    use kindling_kernels::embedding::{BagMode, Bags, Lookups, embedding_bag};
    /// With a `table` of `[[1], [2], [4]]`, turns `ids` of `[0, 2, 1, 1]` into `[[5], [4]]`.
    fn sum_pairs(
        launcher: &Launcher,
        table: &TensorHandle,
        ids: TensorHandle,
    ) -> Result<TensorHandle, KernelError> {
        let lookups = Lookups {
            ids,
            bags: Bags::OfSize(2),
            weights: None,
        };
        embedding_bag(launcher, table, &lookups, BagMode::Sum)
    }
}

fn embedding_bag_with_indices_example() {
    use cubecl::prelude::*;
    use kindling_kernels::embedding::{Lookups, embedding_bag_with_indices};
    /// With a `table` of `[[1], [2], [4]]`, turns the bag `[0, 2, 1]` into `[[4]]` and `[[1]]`.
    fn maxima(
        launcher: &Launcher,
        table: &TensorHandle,
        lookups: &Lookups,
    ) -> Result<(TensorHandle, TensorHandle), KernelError> {
        embedding_bag_with_indices(launcher, table, lookups, u32::elem_type_native())
    }
}

fn hash_ids_example() {
    use kindling_kernels::embedding::{BagMode, Bags, Hashing, Lookups, embedding_bag, hash_ids};
    /// Gives each key the sum of four rows of `table`: `[tokens * features, width]`.
    fn hash_embed(
        launcher: &Launcher,
        table: &TensorHandle,
        keys: &TensorHandle,
    ) -> Result<TensorHandle, KernelError> {
        let hashing = Hashing {
            hashes: 4,
            seed: 0,
            limit: table.shape()[0],
        };
        let ids = hash_ids(launcher, keys, hashing)?;
        let lookups = Lookups {
            ids,
            bags: Bags::OfSize(4),
            weights: None,
        };
        embedding_bag(launcher, table, &lookups, BagMode::Sum)
    }
}
