//! A guess at the domain labels that the OpenDialKG release leaves out.

use super::Dialog;
use crate::text::words;

/// The release's four domains, each with the words that give it away.
const KEYWORDS: [(&str, &str); 4] = [
    (
        "movies",
        "movie movies film films actor actors actress starred starring directed director watch",
    ),
    ("books", "book books novel novels author authors read reading"),
    (
        "sports",
        "team teams player players sport sports football soccer basketball baseball tennis golf athlete league nba nfl",
    ),
    ("music", "music song songs album albums singer band sing sings rapper"),
];

/// Labels each dialog that has no domain with the one whose keywords it uses most: `movies`, `books`,
/// `sports` or `music`. A tie leaves it without. Returns how many got a label.
pub fn infer_domains(dialogs: &mut [Dialog]) -> usize {
    let keywords =
        KEYWORDS.map(|(domain, keywords)| (domain, keywords.split(' ').collect::<Vec<_>>()));
    let mut labelled = 0;
    for dialog in dialogs.iter_mut().filter(|dialog| dialog.domain.is_none()) {
        let said: Vec<String> = dialog.turns.iter().flat_map(|turn| words(&turn.text)).collect();
        let mut votes = keywords.each_ref().map(|(domain, keywords)| {
            (said.iter().filter(|word| keywords.contains(&word.as_str())).count(), *domain)
        });
        votes.sort_unstable_by(|a, b| b.cmp(a));
        if votes[0].0 > votes[1].0 {
            dialog.domain = Some(votes[0].1.to_owned());
            labelled += 1;
        }
    }
    labelled
}
