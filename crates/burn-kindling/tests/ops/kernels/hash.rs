use kindling_catalogue::embedding::oracle;
use kindling_kernels::embedding::{Hashing, hash_ids};

use super::fixture::{Fixture, in_every_variant};
use crate::harness::*;

in_every_variant! { hash_kernel:
    dense(I32, Dense, Nothing),
    gapped(I32, Gapped, Nothing),
    i64_transposed(I64, Transposed, Nothing),
    wide_addresses(I32, Padded, WideAddresses),
}

fn hash_kernel(fixture: &Fixture) {
    let (keys, host) = fixture.input(&random(&[101, 3], 1).map(|key| key * 32.0));
    let hashing = Hashing {
        hashes: 2,
        seed: 7,
        limit: 1009,
    };
    let expected = Array::from_fn(&[606], |i| {
        oracle::hash(host.data[i / 2] as i32 as u32, 7, i as u32 % 6, 1009).into()
    });
    let ids = hash_ids(&fixture.launcher(), &keys, hashing).unwrap();
    fixture.check(&ids, &expected, "ids");
}
