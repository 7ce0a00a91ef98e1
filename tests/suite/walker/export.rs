//! What the framework twins check themselves against.

use kgdial::store::Reader;

use super::*;
use crate::support::Scratch;

#[test]
fn an_export_has_the_models_answers_and_gradients_and_changes_no_weight() {
    let (graph, dialogs, scratch) = (film_graph(), film_dialogs(), Scratch::new());
    for preset in [Preset::Paper, Preset::Default] {
        let mut walker = train(&small(preset, &graph, &dialogs[..12], 1));
        let saved = |walker: &Walker| {
            walker.save(scratch.path("model")).unwrap();
            std::fs::read(scratch.path("model")).unwrap()
        };
        let before = saved(&walker);
        walker.export(&dialogs[..12], &dialogs[1..2], 0, &scratch.path("export")).unwrap();
        assert!(saved(&walker) == before);

        let export = Reader::open(&scratch.path("export"), "walker-export").unwrap();
        let (_, ends) = export.tensor::<u32>("linked.best_entities.ends").unwrap();
        let answers = ask(&walker, &[], &dialogs[1].turns[0].text, 26).answers;
        assert_eq!(walker.graph().entities().name(ends[0]), answers[0].entity);

        assert_eq!(export.tensor::<f32>("loss").unwrap().0, [12]);
        // A momentum that was mistaken for the squares would have no negative value.
        let gradient = export.matrix("gradients.encoder.sentence.recurrent").unwrap();
        assert!(gradient.iter().any(|&it| it < 0.0) && gradient.iter().any(|&it| it > 0.0));
    }
}
