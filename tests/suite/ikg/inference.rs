use kgdial::compute::{Convergence, Device, Evidence, FieldGraph, Recorder, Weights};
use kgdial::ikg::{
    Catalog, Coupling, Hypothesis, Ikg, Marginals, ReadOptions, Settings, Slot, Strength,
    Transition,
};
use kgdial::store::Input;
use proptest::prelude::*;

use super::{TOWN, TOY, indices, on_cpu, town, track, wanting};
use crate::allocations;
use crate::support::{assert_fails, seeded};

fn paper(potential: f64) -> Settings {
    Settings {
        coupling: Coupling::Potential(potential),
        strength: Strength::Paper,
        entity_type: None,
    }
}

fn triples(text: &str) -> Catalog {
    let options =
        ReadOptions { format: Some(kgdial::ikg::Format::Triples), ..ReadOptions::default() };
    Catalog::from_input(&Input::from_text("graph.tsv", text), &options).unwrap().0
}

/// The entities best first, then each attribute's values.
fn probabilities(marginals: &Marginals, attributes: [&str; 2]) -> Vec<f64> {
    let beliefs =
        attributes.into_iter().flat_map(|attribute| marginals.beliefs(attribute, 9).unwrap());
    let entities = marginals.ranking(9).entities.into_iter().map(|entity| entity.probability);
    entities.chain(beliefs.map(|belief| belief.probability)).collect()
}

#[track_caller]
fn assert_close(got: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(got.len(), expected.len());
    assert!(
        got.iter().zip(expected).all(|(a, b)| (a - b).abs() < tolerance),
        "{got:?} is not {expected:?}"
    );
}

#[test(cpu, cuda, wgpu)]
fn the_papers_example_has_its_known_marginals(device: Device) {
    let ikg = Ikg::new(Catalog::parse(TOY).unwrap(), &paper(2.0), &device).unwrap();
    let state = wanting(ikg.catalog(), &[("cuisine", "american"), ("price", "expensive")]);
    let mean_field = probabilities(&ikg.ranker().marginals(&state).unwrap(), ["cuisine", "price"]);
    assert_close(
        &mean_field,
        &[0.660303, 0.593153, 0.593153, 0.739720, 0.532240, 0.739720, 0.532240],
        1e-5,
    );
    let exact = probabilities(&ikg.exact(&state).unwrap(), ["cuisine", "price"]);
    assert_close(
        &exact,
        &[0.609756, 0.560976, 0.560976, 0.682927, 0.520325, 0.682927, 0.520325],
        1e-6,
    );
}

#[test]
fn exact_inference_on_a_cycle_matches_the_definition() {
    // Nodes 0 to 2 are the entities, 3 and 4 the values of `a`, and 5 that of `b`. Node 6 is the clamped evidence.
    let ikg = on_cpu(Catalog::parse("name,a,b\np,x,z\nq,x,z\nr,y,z").unwrap(), &paper(3.0));
    let edges = [(0, 3), (1, 3), (2, 4), (0, 5), (1, 5), (2, 5), (3, 6)];
    let weight = |state: u32| {
        3f64.powi(edges.iter().filter(|(a, b)| state >> a & 1 == state >> b & 1).count() as i32)
    };
    let mass =
        |node: u32| (64..128).filter(|state| state >> node & 1 == 1).map(weight).sum::<f64>();
    let expected: Vec<f64> = (0..6).map(|node| mass(node) / mass(6)).collect();
    let marginals = ikg.exact(&wanting(ikg.catalog(), &[("a", "x")])).unwrap();
    assert_close(&probabilities(&marginals, ["a", "b"]), &expected, 1e-12);
}

#[test]
fn exact_inference_takes_a_large_tree_but_not_a_large_cycle() {
    let chain: String = (0..5000).map(|link| format!("e{link},v{link}|v{}\n", link + 1)).collect();
    let ikg = on_cpu(Catalog::parse(&format!("name,a\n{chain}")).unwrap(), &paper(2.0));
    let state = wanting(ikg.catalog(), &[("a", "v0")]);
    // Along a chain, each edge multiplies 2p − 1 by (P − 1) / (P + 1).
    let expected = [2, 4, 6].map(|edges| 0.5 + 0.5 / 3f64.powi(edges));
    let best: Vec<_> =
        ikg.exact(&state).unwrap().ranking(3).entities.iter().map(|it| it.probability).collect();
    assert_close(&best, &expected, 1e-12);
    let ring = Catalog::parse(&format!("name,a\n{chain}last,v0|v5000")).unwrap();
    assert_fails(on_cpu(ring, &paper(2.0)).exact(&state), "has cycles");
}

#[test]
fn results_explain_themselves_and_survive_contradiction() {
    let ikg = town();
    let state =
        wanting(ikg.catalog(), &[("food", "pizza"), ("food", "crepes"), ("mood", "romantic")]);
    let best = ikg.ranker().rank(&state, 1).unwrap().entities.remove(0);
    assert_eq!(best.name, "Étoile");
    assert_eq!(best.matches, ["Food=Crêpes", "Mood=Romantic"]);
    assert_eq!(best.misses, ["Food=Pizza"]);
}

#[test]
fn a_named_entity_comes_first_and_similar_ones_next() {
    let ikg = town();
    let mut ranker = ikg.ranker();
    assert_eq!(
        indices(&ranker.rank(&wanting(ikg.catalog(), &[("name", "siam")]), 2).unwrap()),
        [4, 0]
    );
    let namesakes = wanting(ikg.catalog(), &[("name", "lotus"), ("area", "south")]);
    assert_eq!(indices(&ranker.rank(&namesakes, 2).unwrap()), [1, 0]);

    let guess = |attribute, value, confidence| Hypothesis {
        inform: vec![Slot::new(attribute, value)],
        confidence,
        ..Hypothesis::default()
    };
    let turn = kgdial::ikg::Turn {
        hypotheses: vec![guess("food", "pizza", 0.6), guess("name", "siam", 0.4)],
    };
    assert_eq!(
        indices(&ranker.rank(&track(ikg.catalog(), Transition::Replace, &[turn]), 2).unwrap()),
        [3, 4]
    );
}

#[test]
fn without_known_evidence_there_is_nothing_to_rank_by() {
    let ikg = town();
    let states = [Default::default(), wanting(ikg.catalog(), &[("food", "sushi")])];
    assert!(
        ikg.ranker()
            .rank_batch(&states, 3)
            .unwrap()
            .iter()
            .all(|ranking| ranking.entities.is_empty())
    );
}

#[test]
fn beliefs_reach_attributes_that_nobody_spoke_of() {
    let ikg = town();
    let marginals = ikg.ranker().marginals(&wanting(ikg.catalog(), &[("food", "thai")])).unwrap();
    let areas = marginals.beliefs("area", 5).unwrap();
    assert_eq!(areas[0].value, "North");
    assert_close(&[areas[0].share, areas[1].share], &[2.0 / 3.0, 1.0 / 3.0], 0.02);
}

#[test]
fn evidence_passes_through_linked_entities() {
    let catalog = triples(
        "Jaws,is,film\nJaws,by,Steven\nAmelie,is,film\nAmelie,by,Jean\nSteven,from,USA\nJean,FROM,France.\nfilm,is,genre",
    );
    let settings =
        Settings { entity_type: Some(catalog.parse_type("film").unwrap()), ..Settings::default() };
    let ikg = on_cpu(catalog, &settings);
    let ranking = ikg.ranker().rank(&wanting(ikg.catalog(), &[("from", "france")]), 9).unwrap();
    assert!(ranking.converged);
    assert_eq!(
        ranking.entities.iter().map(|it| it.name.as_str()).collect::<Vec<_>>(),
        ["Amelie", "Jaws"]
    );
}

#[test]
fn a_run_that_does_not_settle_says_so() {
    // At ρ = 1 the error no longer shrinks by a constant factor.
    let settings =
        Settings { coupling: Coupling::Rho(1.0), strength: Strength::Paper, entity_type: None };
    let ikg = on_cpu(Catalog::parse(TOY).unwrap(), &settings);
    let faint = Hypothesis {
        inform: vec![Slot::new("price", "cheap")],
        confidence: 2e-4,
        ..Hypothesis::default()
    };
    let state = track(ikg.catalog(), Transition::Replace, &[faint.into()]);
    assert!(!ikg.ranker().rank(&state, 1).unwrap().converged);
}

#[test(cpu, cuda, wgpu)]
fn every_device_and_batch_size_gives_the_same_order(device: Device) {
    // Rows repeat every 60, so most scores are tied.
    let rows: String =
        (0..150).map(|row| format!("e{row},{},{},{}\n", row % 3, row % 4, row % 5)).collect();
    let catalog = Catalog::parse(&format!("name,a,b,c\n{rows}")).unwrap();
    let state =
        |n: usize| wanting(&catalog, &[("a", &(n % 3).to_string()), ("c", &(n % 5).to_string())]);
    let states: Vec<_> = (0..19).map(state).collect();
    let matching = |n: usize| (0..10).map(|step| n % 15 + 15 * step).collect::<Vec<_>>();
    let reference = on_cpu(catalog.clone(), &Settings::default());
    let mut ranker = reference.ranker();
    let expected: Vec<_> =
        states.iter().map(|state| indices(&ranker.rank(state, 25).unwrap())).collect();
    for (n, order) in expected.iter().enumerate() {
        assert!(matching(n).iter().all(|entity| order[..10].contains(entity)));
    }
    let ikg = Ikg::new(catalog.clone(), &Settings::default(), &device).unwrap();
    for count in [2, 19] {
        let rankings = ikg.ranker().rank_batch(&states[..count], 25).unwrap();
        assert_eq!(
            rankings.iter().map(indices).collect::<Vec<_>>(),
            expected[..count],
            "on {device}"
        );
    }
}

#[test]
fn a_warm_run_allocates_nothing() {
    let graph = FieldGraph::new(&[0, 1, 1], &[[0, 1, 0], [0, 2, 0]], 1).unwrap();
    let mut weights = Weights::new(&Device::cpu(1).unwrap());
    let tables = graph.store(&mut weights).unwrap();
    let r = Recorder::new(&weights);
    let tiles = r.fixed_rows(1);
    let (places, strengths) = (r.input_ids(tiles, 1), r.fill(tiles, 1, 1.0));
    let convergence = Convergence { tolerance: 1e-5, min_sweeps: 1, max_sweeps: 9 };
    let fields = r.mean_field(
        &tables,
        r.fill(r.fixed_rows(1), 1, 0.1),
        Evidence { lanes: 1, tiles, places, strengths },
        convergence,
    );
    let best = r.output_ids(r.rank_nodes(fields, 1..3, 1).items);
    let mut program = r.compile().unwrap();
    program.set_ids(places, &[2]).unwrap();
    program.run(&weights).unwrap();
    assert_eq!(allocations::count(|| program.run(&weights).unwrap()), 0);
    assert_eq!(program.get_ids(best).unwrap(), [2]);
}

#[test]
fn unusable_graphs_and_couplings_are_refused() {
    assert_fails(FieldGraph::new(&[0, 0], &[[0, 1, 0]], 1), "different colours");
    assert_fails(FieldGraph::new(&[0, 1], &[[0, 2, 0]], 1), "different colours");
    assert_fails(FieldGraph::new(&[0, 1], &[[0, 1, 1]], 1), "label below 1");
    for potential in [1.0, f64::NAN, f64::INFINITY] {
        assert_fails(
            Ikg::new(Catalog::parse(TOWN).unwrap(), &paper(potential), &Device::cpu(1).unwrap()),
            "above 1",
        );
    }
}

/// A number below `bound`, most often a small one, which makes hubs.
fn skewed(bound: u32) -> impl Strategy<Value = u32> {
    (0.0..1.0f64).prop_map(move |x| (x.powi(3) * f64::from(bound)) as u32)
}

proptest! {
    #![proptest_config(seeded(150))]

    /// Objects below 200 are subjects too, so entities are linked and some are hubs themselves.
    #[test]
    fn an_entity_that_meets_every_constraint_ranks_above_all_that_do_not(
        facts in prop::collection::vec((skewed(200), 0..3u32, skewed(60), prop::bool::ANY), 1..900),
        asked in prop::collection::vec(any::<prop::sample::Index>(), 1..7),
    ) {
        let facts: Vec<_> = facts.iter().map(|&(s, r, o, plain)| [s, r, o + 200 * u32::from(plain)].map(|id| format!("n{id}"))).collect();
        let ikg = on_cpu(triples(&facts.iter().map(|fact| fact.join("\t") + "\n").collect::<String>()), &Settings::default());
        // Each constraint is true of one entity: it wants a value that this one has, or denies one that it lacks.
        let (witness, mut hypothesis) = (&asked[0].get(&facts)[0], Hypothesis::default());
        let own: Vec<_> = facts.iter().filter(|fact| fact[0] == *witness).collect();
        for (place, index) in asked.iter().enumerate() {
            let [_, r, o] = if place % 3 == 2 { index.get(&facts) } else { *index.get(&own) };
            let has = own.iter().any(|fact| (&fact[1], &fact[2]) == (r, o));
            if has { &mut hypothesis.inform } else { &mut hypothesis.deny }.push(Slot::new(r, o));
        }
        let state = track(ikg.catalog(), Transition::Replace, &[hypothesis.into()]);
        let ranking = ikg.ranker().rank(&state, usize::MAX).unwrap();
        prop_assert!(ranking.converged && ranking.entities[0].misses.is_empty());
        prop_assert!(ranking.entities.iter().map(|entity| !entity.misses.is_empty()).is_sorted());
    }
}
