//! Bags of embeddings.

use anyhow::{Result, bail};
use burn::tensor::Tensor;
use burn_kindling::{BagMode, Ids};
use cubecl::prelude::{CubeElement, Scalar};
use kindling_kernels::TensorHandle;
use kindling_kernels::embedding::{self as kernels, Bags, Lookups, PooledGrad};

use super::case::Case;
use super::contest::{Arena, Contest};
use super::report::Pass;

/// The id of lookup number `position`. Skewed, half are row 0 and the rest fall off roughly as in
/// Zipf's law. The PyTorch script derives the same ones.
fn id(position: u32, rows: u32, skewed: bool) -> u32 {
    let hash = position.wrapping_mul(0x9e37_79b1);
    let hash = (hash ^ (hash >> 15)).wrapping_mul(0x85eb_ca6b);
    let (row, coin, octave) = ((hash >> 8) % rows, hash >> 31, hash % 256 % rows.ilog2());
    if skewed { (row >> octave) * coin } else { row }
}

/// The case's shape is `[bags, ids in a bag, rows, width]`.
pub fn embedding_bag(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let [bags, size, rows, width] = case.shape[..] else {
        bail!("the case's shape must be [bags, ids in a bag, rows, width]");
    };
    let count = bags * size;
    let words: Vec<u32> = (0..count as u32)
        .map(|position| id(position, rows as u32, case.skewed))
        .collect();
    let host: Vec<usize> = words.iter().map(|&id| id as usize).collect();
    let ids = Ids::from_slice(&host, rows, &arena.device)?;
    let sources = arena.settled(ids.to_tensor().unsqueeze_dim::<2>(1).expand([count, width]));
    let handle = arena.client.create_from_slice(u32::as_bytes(&words));
    let lookups = Lookups {
        ids: TensorHandle::new_contiguous([count], handle, u32::elem_type_native()),
        bags: Bags::OfSize(size),
        weights: None,
    };

    // Not `select`, whose gradient is serial.
    let gathered = |[table]: [Tensor<2>; 1]| {
        let rows = table.gather(0, sources.clone());
        rows.reshape([bags, size, width]).sum_dim(1).squeeze_dim(1)
    };
    let contest = Contest {
        inputs: [arena.random([rows, width])],
        kindling: Box::new(|[table]| burn_kindling::embedding_bag(table, &ids, size, BagMode::Sum)),
        stock: vec![("gather and sum", Box::new(gathered))],
        bytes: [(rows + bags) * width * arena.dtype.size() + count * size_of::<u32>(); 2],
    };
    arena.run(contest, |on, grad| {
        let pooled = PooledGrad {
            grad: grad.clone(),
            mode: BagMode::Sum,
            winners: None,
        };
        kernels::table_gradient(on, &pooled, &lookups, rows)
    })
}
