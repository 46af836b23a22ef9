use burn::module::Param;
use burn::nn::Initializer;
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use burn_kindling::nn::{EmbeddingBagConfig, HashEmbedConfig, SegmentPoolConfig};
use burn_kindling::{
    BagMode, BagOptions, Bags, Ids, IdsError, Segments, embedding_bag, embedding_bag_with,
    weighted_embedding_bag,
};
use kindling_catalogue::embedding::oracle;

use crate::harness::*;
use crate::layers::assert_portable;

fn pooled(table: Tensor<2>, bags: &oracle::Bags, mode: BagMode) -> Tensor<2> {
    let device = table.device();
    let ids = Ids::from_slice(&bags.ids, table.dims()[0], &device).unwrap();
    let segments = Segments::from_lengths(&bags.lengths, &device).unwrap();
    let bags = bags.common_size().map_or(Bags::from(&segments), Bags::from);
    embedding_bag(table, &ids, bags, mode)
}

#[test]
fn halves_accumulate_in_f32() {
    // A sum kept in f16 stalls at 2048, and one in bf16 at 256.
    let bags = oracle::Bags {
        ids: vec![1; 4096],
        lengths: vec![4096],
    };
    for setting in settings(&[DType::F16, DType::BF16]) {
        let op = |table| pooled(table, &bags, BagMode::Sum);
        let expected = [column(&[4096.0]), column(&[0.0, 4096.0])];
        setting.gives(&column(&[5.0, 1.0]), op, &expected[0], &expected[1]);
    }
}

#[test]
fn nan_wins_a_maximum_and_the_first_id_wins_a_tie() {
    let table = column(&[7.0, 7.0, NAN, NAN, -INF, -INF]);
    // The second batch has a bag too large for one unit.
    for padding in [0, 200] {
        let mut ids = vec![1, 0, 4, 0, 3, 2, 5, 4];
        ids.resize(8 + padding, 4);
        let lengths = vec![3, 0, 3, 2 + padding];
        let bags = oracle::Bags { ids, lengths };
        for setting in in_f32() {
            let op = |table| pooled(table, &bags, BagMode::Max);
            let table_grad = column(&[0.0, 1.0, 0.0, 1.0, 0.0, 1.0]);
            setting.gives(&table, op, &column(&[7.0, 0.0, NAN, -INF]), &table_grad);
        }
    }
}

#[test]
fn ids_out_of_range_are_errors() {
    let out_of_range = |index, id| IdsError::OutOfRange {
        index,
        id,
        limit: 5,
    };
    for device in devices() {
        let error = Ids::from_slice(&[4, 0, 5], 5, &device).unwrap_err();
        assert_eq!(error, out_of_range(2, 5));
        let error = Ids::from_slice(&[usize::MAX], 5, &device).unwrap_err();
        assert_eq!(error, out_of_range(0, usize::MAX as i128));
        let tensor = Tensor::<2, Int>::from_ints([[4, 0], [-1, 2]], &device);
        let error = Ids::from_tensor(tensor.transpose(), 5).unwrap_err();
        assert_eq!(error, out_of_range(1, -1));
        let error = Ids::from_slice(&[], 1 << 31, &device).unwrap_err();
        assert!(error.to_string().contains("2147483648"), "{error}");
    }
}

#[test]
fn ids_come_from_a_tensor_and_move_between_devices() {
    let tensor = Tensor::<2, Int>::from_ints([[4, 0], [1, 2]], &device());
    let ids = Ids::from_tensor(tensor, 5).unwrap();
    for device in devices() {
        // A table may have more rows than the ids' limit.
        let table = upload(
            &Array::from_fn(&[9, 1], |row| row as f64),
            DType::F32,
            &device,
        );
        let sums = embedding_bag(table, &ids.to_device(&device), 2, BagMode::Sum);
        assert_exact(&download(sums), &column(&[4.0, 3.0]), "sums");
    }
}

#[test]
fn misuse_is_refused_at_the_call() {
    let (device, mode) = (device(), BagMode::Sum);
    let table = |rows| Tensor::<2>::zeros([rows, 2], &device);
    let ids = Ids::from_slice(&[0, 1, 2], 5, &device).unwrap();
    let segments = Segments::from_lengths(&[2, 2], &device).unwrap();
    assert_refused(
        || embedding_bag(table(4), &ids, 3, mode),
        &["embedding_bag", "`ids`", "limit of 5", "4 rows"],
    );
    for size in [0, 2] {
        assert_refused(
            || embedding_bag(table(5), &ids, size, mode),
            &["3 `ids`", &format!("`bags` of {size}")],
        );
    }
    assert_refused(
        || embedding_bag(table(5), &ids, &segments, mode),
        &["`bags`", "4 ids", "3 `ids`"],
    );
    assert_refused(
        || weighted_embedding_bag(table(5), &ids, Tensor::zeros([2], &device), 3, mode),
        &["weighted_embedding_bag", "`weights`", "[2]", "[3]"],
    );
    let keys = || Tensor::<2, Int>::zeros([2, 2], &device);
    assert_refused(|| Ids::hashed(keys(), 0, 1, 0), &["`limit`", "not 0"]);
    assert_refused(|| Ids::hashed(keys(), 5, 0, 0), &["`hashes`", "not 0"]);
    assert_refused(|| Ids::hashed(keys(), 5, 1 << 30, 0), &["4 keys"]);
    if cube_device().is_some() {
        assert_refused(
            || embedding_bag(table(5), &ids.to_device(&Device::flex()), 3, mode),
            &["`ids` is on"],
        );
    }
}

#[test]
fn the_hash_is_the_same_on_every_backend() {
    let (seed, limit) = (u32::MAX, 1_000_003);
    let mut rng = fastrand::Rng::with_seed(1);
    let keys: Vec<i64> = (0..600).map(|_| rng.i64(..)).collect();
    // The keys are stored `[features, tokens]`, and each of the three features has two hashes.
    let expected = Array::from_fn(&[1200], |i| {
        let key = keys[i / 2 % 3 * 200 + i / 6];
        oracle::hash(key as u32, seed, i as u32 % 6, limit).into()
    });
    for setting in settings(&[DType::I32, DType::I64]) {
        let data = match setting.dtype {
            DType::I64 => TensorData::new(keys.clone(), [3, 200]),
            _ => TensorData::new(keys.iter().map(|&key| key as i32).collect(), [3, 200]),
        };
        let keys = Tensor::<2, Int>::from_data(data, (&setting.device, setting.dtype));
        let ids = Ids::hashed(keys.transpose(), limit as usize, 2, seed);
        assert_exact(
            &download(ids.to_tensor()),
            &expected,
            &format!("{setting:?}"),
        );
    }
}

#[test]
fn hash_embed_trains_the_rows_that_it_names() {
    for device in devices().into_iter().map(Device::autodiff) {
        let layer = HashEmbedConfig::new(20, 8).init(&device);
        let keys = Tensor::<2, Int>::from_ints([[3, 3], [8, 3], [3, -5]], &device);
        let rows = download(layer.rows_of(keys.clone())).data;
        let uses = |row: usize| rows.iter().filter(|&&id| id == row as f64).count();
        let grads = layer.forward(keys).backward();
        assert_exact(
            &download(layer.weight.grad(&grads).unwrap()),
            &Array::from_fn(&[20, 8], |i| uses(i / 8) as f64),
            "the table's gradient",
        );
        for [tokens, features] in [[0, 2], [3, 0]] {
            let none = Tensor::<2, Int>::empty([tokens, features], &device);
            assert_eq!(layer.rows_of(none.clone()).dims(), [tokens, features, 4]);
            assert_eq!(download(layer.forward(none)).shape, [tokens, features * 8]);
        }
    }
}

#[test]
fn the_layer_pools_its_table_and_prints_and_saves() {
    let config = EmbeddingBagConfig::new(40, 8).with_mode(BagMode::Max);
    let (device, bags) = (device(), oracle::Bags::skewed(vec![4; 5], 40));
    let ids = |device: &Device| Ids::from_slice(&bags.ids, 40, device).unwrap();
    let layer = config.init(&device);
    assert_eq!(
        layer.to_string(),
        "EmbeddingBag {rows: 40, width: 8, mode: Max, params: 320}"
    );

    let (table, weights) = (download(layer.weight.val()), random(&[20], 1));
    let expected = |weights| oracle::embedding_bag(&table, weights, &bags, BagMode::Max);
    let plain = layer.forward(&ids(&device), 4);
    assert_exact(&download(plain), &expected(None), "plain");
    let weighted = layer.forward_weighted(&ids(&device), upload(&weights, DType::F32, &device), 4);
    let expected = expected(Some(&weights));
    assert_close(&download(weighted), &expected, DType::F32, "weighted");

    assert_portable(&config, EmbeddingBagConfig::init, |layer, device| {
        download(layer.forward(&ids(device), 4))
    });
}

#[test]
fn a_padding_id_is_left_out_whatever_its_row_holds() {
    let table = column(&[NAN, -2.0, -4.0, -INF]);
    for (mode, pooled, table_grad) in [
        (BagMode::Sum, [-6.0, 0.0, -INF], [0.0, 1.0, 1.0, 1.0]),
        (BagMode::Mean, [-3.0, 0.0, -INF], [0.0, 0.5, 0.5, 1.0]),
        (BagMode::Max, [-2.0, 0.0, -INF], [0.0, 1.0, 0.0, 1.0]),
    ] {
        for setting in in_f32() {
            let layer = EmbeddingBagConfig::new(4, 1)
                .with_mode(mode)
                .with_padding_id(Some(0));
            let ids = Ids::from_slice(&[0, 1, 2, 0, 0, 0, 0, 3, 0], 4, &setting.device).unwrap();
            let options = BagOptions::new(mode).with_padding_id(0);
            let op = |table| embedding_bag_with(table, &ids, 3, options.clone());
            setting.gives(&table, op, &column(&pooled), &column(&table_grad));

            let mut layer = layer.init(&setting.device);
            layer.weight = Param::from_tensor(setting.tensor(&table));
            assert_exact(
                &download(layer.forward(&ids, 3)),
                &column(&pooled),
                "the layer",
            );
        }
    }
}

#[test]
fn f32_layers_take_and_give_halves() {
    for Setting { device, dtype } in settings(&[DType::F16, DType::BF16]) {
        let device = device.autodiff();
        let hashed = HashEmbedConfig::new(1, 4)
            .with_hashes(3)
            .with_initializer(Initializer::Ones)
            .init(&device);
        let vectors = hashed.forward_as(Tensor::ones([1001, 1], &device), dtype);
        assert_eq!(vectors.dtype(), dtype);
        // Neither half type holds 3003.
        let grad = hashed.weight.grad(&vectors.backward()).unwrap();
        assert_eq!(
            (grad.dtype(), download(grad).data),
            (DType::F32, vec![3003.0; 4])
        );

        let bags = EmbeddingBagConfig::new(2, 4)
            .with_initializer(Initializer::Ones)
            .init(&device);
        let ids = Ids::from_slice(&[0, 1, 1], 2, &device).unwrap();
        let weights = Tensor::from_floats([1.0, 2.0, 3.0], &device);
        let weighted = bags.forward_weighted_as(&ids, weights, 3, dtype);
        assert_eq!(
            (weighted.dtype(), download(weighted).data),
            (dtype, vec![2.0; 4])
        );

        let pool = SegmentPoolConfig::new(vec![])
            .with_attention_width(Some(4))
            .init(&device);
        let pooled = pool.forward(
            bags.forward_as(&ids, 1, dtype),
            &Segments::from_lengths(&[2, 1], &device).unwrap(),
        );
        let grads = pooled.clone().backward();
        assert_eq!(
            (pooled.dtype(), download(pooled).data),
            (dtype, vec![1.0; 8])
        );
        let scorer = pool.attention.unwrap().weight;
        assert_eq!(scorer.grad(&grads).unwrap().dtype(), DType::F32);
        let grad = download(bags.weight.grad(&grads).unwrap());
        assert_eq!(grad.data, [[0.5; 4], [1.5; 4]].concat());
    }
}

#[test]
fn bad_options_are_refused() {
    for device in devices() {
        let ids = Ids::from_slice(&[0], 1, &device).unwrap();
        let call = |options| embedding_bag_with(Tensor::ones([3, 2], &device), &ids, 1, options);
        let options = || BagOptions::new(BagMode::Sum);
        assert_refused(
            || call(options().with_padding_id(3)),
            &["padding id is 3", "3 rows"],
        );
        for dtype in [DType::F64, DType::I32] {
            assert_refused(
                || call(options().with_dtype(dtype)),
                &["embedding_bag_with", &format!("{dtype:?}")],
            );
        }
        let config = EmbeddingBagConfig::new(3, 2).with_padding_id(Some(3));
        assert_refused(
            || config.init(&device),
            &["EmbeddingBag: `padding_id`", "not 3"],
        );
    }
}
