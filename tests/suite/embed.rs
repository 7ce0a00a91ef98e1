//! TransE: learning, ranking, the model file and the command.

use kgdial::compute::Device;
use kgdial::embed::{self, Embeddings, Model, Settings};
use kgdial::graph::Graph;
use ndarray::array;

use crate::support::{Scratch, assert_fails};

/// Forty people in eight teams, each team in a town. Every fifth person's town is held out, and
/// follows only from their team.
fn teams() -> [String; 2] {
    let mut files = [String::new(), String::new()];
    for person in 0..40 {
        let team = person % 8;
        files[0] += &format!("person {person}\tplays_for\tteam {team}\n");
        files[usize::from(person % 5 == 0)] += &format!("person {person}\tlives_in\ttown {team}\n");
    }
    files
}

fn graph(text: &str) -> Graph {
    Graph::parse(text).unwrap().0
}

fn small(epochs: usize) -> Settings {
    Settings { dimensions: 16, epochs, batch_size: 50, negatives: 32, ..Settings::default() }
}

#[test]
fn held_out_triples_follow_from_the_others() {
    let ([train, test], cpu) = (teams().map(|text| graph(&text)), Device::cpu(1).unwrap());
    let trained = |epochs| Model::train(&train, &small(epochs), &cpu, &mut |_, _| {}).unwrap();
    let mrr = |model: &Model| model.evaluate(&test, &[], &cpu).unwrap().mrr;
    let (early, late) = (trained(1), trained(100));
    assert!(mrr(&early) < 0.4 && mrr(&late) > 0.8, "{} then {}", mrr(&early), mrr(&late));
    for entity in late.embeddings().entities.rows() {
        assert!((entity.dot(&entity) - 1.0).abs() < 1e-5);
    }
}

#[test(cpu, cuda, wgpu)]
fn every_device_gives_the_same_losses_and_a_seed_the_same_bytes(device: Device) {
    let graph = graph(&teams()[0]);
    let train = |device: &Device, seed| {
        let (settings, mut losses) =
            (Settings { seed, decay: true, popular: 0.5, ..small(3) }, Vec::new());
        let vectors = embed::train(&graph, &settings, device, &mut |_, loss| losses.push(loss));
        (losses, vectors.unwrap())
    };
    let cpu = Device::cpu(1).unwrap();
    let expected = train(&cpu, 0);
    assert!(expected == train(&cpu, 0) && expected != train(&cpu, 1) && expected.0.len() == 3);
    for (loss, expected) in train(&device, 0).0.iter().zip(&expected.0) {
        assert!((loss / expected - 1.0).abs() < 1e-3, "{loss} for {expected} on {device}");
    }
}

#[test(cpu, cuda, wgpu)]
fn ranks_are_filtered_and_ties_count_against_the_model(device: Device) {
    // Ids a, b, c, d, e. Relations move nothing, so a score is the product of two entities.
    let train = graph("a\tr\tb\nc\ts\td\ne\ts\te\n").with_reverses();
    let entities = array![[1.0], [5.0], [3.0], [3.0], [4.0]];
    let embeddings = Embeddings { entities, relations: array![[0.0], [0.0], [0.0], [0.0]] };
    let settings = Settings { dimensions: 1, ..Settings::default() };
    let model = Model::new(train, embeddings, settings).unwrap();
    // Before c come b, which is known to be true, e, and d, which ties. Before a come all four.
    let metrics = model.evaluate(&graph("a\tr\tc\n"), &[], &device).unwrap();
    assert_eq!(metrics.mrr, (1.0 / 3.0 + 1.0 / 5.0) / 2.0);
    assert_eq!(Vec::from_iter(metrics.hits), [(1, 0.0), (3, 0.5), (10, 1.0)]);

    let (test, also_true) = (graph("a\tr\tc\na\tr\tz\n"), graph("e\t~r\ta\na\tr\tb\nb\tr\tc\n"));
    let metrics = model.evaluate(&test, &[also_true], &device).unwrap();
    assert_eq!((metrics.triples, metrics.unknown), (2, 1));
    assert_eq!(metrics.mrr, (1.0 / 2.0 + 1.0 / 4.0) / 4.0);
    assert_fails(model.evaluate(&graph("x\tr\ty\n"), &[], &device), "no test triple");
}

#[test]
fn a_model_survives_its_file() {
    let (path, cpu) = (Scratch::new(), Device::cpu(1).unwrap());
    let model = Model::train(&graph(&teams()[0]), &small(1), &cpu, &mut |_, _| {}).unwrap();
    model.save(&path.path("model")).unwrap();
    assert_eq!(Model::load(&path.path("model")).unwrap(), model);
    let narrower = Settings { dimensions: 15, ..small(1) };
    assert_fails(
        Model::new(model.graph().clone(), model.embeddings().clone(), narrower),
        "(56, 15)",
    );
}

#[cfg(feature = "cli")]
#[test]
fn the_command_trains_measures_and_exports() {
    let (scratch, [train, test]) = (Scratch::new(), teams());
    scratch.file("train.tsv", train + "\"M\" is for Malice\tplays_for\t=team()\n");
    scratch.file("test.tsv", test);
    let embed = |line: &str| {
        scratch.kgdial(&Vec::from_iter(
            ["--device", "cpu", "embed"].into_iter().chain(line.split(' ')),
        ))
    };
    let train = "train --graph train.tsv --out model";
    let trained =
        embed(&format!("{train} --valid test.tsv --dimensions 8 --epochs 2 --json")).json();
    assert_eq!((trained["entities"].as_u64(), trained["edges"].as_u64()), (Some(58), Some(146)));
    assert_eq!(embed("eval model --test test.tsv --json").json(), trained["valid"]);
    assert!(embed("eval model --test test.tsv --filter train.tsv").stdout.contains("Hits@10  0."));

    assert_eq!(embed("export model --out vectors.jsonl").code, Some(0));
    let model = Model::load(&scratch.path("model")).unwrap();
    let text = std::fs::read_to_string(scratch.path("vectors.jsonl")).unwrap();
    let lines: Vec<serde_json::Value> = text.lines().map(|it| it.parse().unwrap()).collect();
    assert_eq!((lines.len(), lines[56]["name"].as_str()), (62, Some("\"M\" is for Malice")));
    let vector: Vec<f32> = serde_json::from_value(lines[56]["vector"].clone()).unwrap();
    assert_eq!(vector, model.embeddings().entities.row(56).to_vec());

    embed(&format!("{train} --dimensions 0")).assert_error("dimensions must be from 1 to 4096");
    embed(&format!("{train} --popular 1")).assert_error("share must be from 0 to below 1");
    embed(&format!("{train} --rate nan")).assert_error("rate must be a number above 0");
    embed(&format!("{train} --rate 1e38 --batch-size 9")).assert_error("diverged in epoch 1");
    embed("train --graph train.tsv --out train.tsv").assert_error("is also an input");
    embed("export model --out model").assert_error("is also an input");
    embed("eval train.tsv --test test.tsv").assert_error("train.tsv");
    assert_eq!(Model::load(&scratch.path("model")).unwrap(), model);
}
