//! Operators and placeholders in a slot's attribute or value, which name matching would otherwise ignore.

use super::state::DONTCARE;
use super::{Catalog, Hypothesis, Slot};
use crate::text::{fold, fold_letters};
use crate::{Error, Result};

/// The most bytes in an attribute or value that the catalog does not contain.
pub(crate) const MAX_VALUE_BYTES: usize = 1024;
const OPERATOR_CHARS: [char; 9] = ['=', '!', '<', '>', '~', '≠', '≤', '≥', '≈'];
/// Folded values by which state trackers, such as MultiWOZ's, mark an empty slot.
const PLACEHOLDERS: [&str; 5] = ["not mentioned", "not given", "none", "null", "n a"];
const DONTCARE_SPELLINGS: [&str; 3] = ["dont care", "don t care", "do n t care"];

/// Splits `area!` and `east`, or `area` and `!=east`, into the operator and the slot without it.
/// Symbols that the catalog itself has in that attribute or value are not an operator.
fn split_operator(catalog: &Catalog, slot: &Slot) -> (String, Slot) {
    let is_same = |a: &str, b: &str| fold_letters(a) == fold_letters(b);
    let mut attribute = slot.attribute.trim_end_matches(OPERATOR_CHARS);
    let is_literal_attribute = |id| is_same(catalog.attribute_name(id), &slot.attribute);
    if attribute != slot.attribute
        && catalog.attribute(&slot.attribute).is_some_and(is_literal_attribute)
    {
        attribute = &slot.attribute;
    }
    let mut value = slot.value.trim_start_matches(OPERATOR_CHARS);
    let is_literal_value =
        |id| catalog.slot(id).value.starts_with(&slot.value[..slot.value.len() - value.len()]);
    let is_bracketed =
        slot.value.starts_with('<') && slot.value.contains('>') && !slot.value.starts_with("<>");
    if value != slot.value
        && (value.is_empty()
            || is_bracketed
            || catalog.find(&Slot::new(attribute, &slot.value)).is_some_and(is_literal_value))
    {
        value = &slot.value;
    }
    let suffix = &slot.attribute[attribute.len()..];
    let prefix = &slot.value[..slot.value.len() - value.len()];
    ([suffix, prefix].concat(), Slot::new(attribute, value))
}

/// The slot without its operator, and whether the operator negates it.
fn parse_operator(catalog: &Catalog, slot: &Slot) -> Result<(Slot, bool)> {
    let byte_count = slot.attribute.len().max(slot.value.len());
    if byte_count > MAX_VALUE_BYTES && catalog.find(slot).is_none() {
        return Err(Error::Invalid(format!(
            "an attribute or value has {byte_count} bytes, and the limit is {MAX_VALUE_BYTES}"
        )));
    }
    let (operator, operand) = split_operator(catalog, slot);
    match operator.as_str() {
        "" | "=" | "==" => Ok((operand, false)),
        "!" | "!=" | "!==" | "<>" | "≠" => Ok((operand, true)),
        _ => Err(Error::Invalid(format!(
            "{:?} has the operator {operator:?}, and only = and != are supported; list the values instead",
            slot.to_string()
        ))),
    }
}

/// For a slot that selects entities, where a denial has no meaning.
pub(super) fn require_equality(catalog: &Catalog, slot: Slot) -> Result<Slot> {
    match parse_operator(catalog, &slot)? {
        (operand, false) => Ok(operand),
        (_, true) => {
            Err(Error::Invalid(format!("{:?}: only = is supported here", slot.to_string())))
        }
    }
}

/// Moves negated slots between `inform` and `deny`, and drops placeholders. Any other operator is an error.
pub(super) fn normalize_hypothesis(
    catalog: &Catalog,
    hypothesis: &Hypothesis,
) -> Result<Hypothesis> {
    let (mut inform, mut deny) = (Vec::new(), Vec::new());
    for (slots, is_denial) in [(&hypothesis.inform, false), (&hypothesis.deny, true)] {
        for slot in slots {
            let (mut slot, is_negated) = parse_operator(catalog, slot)?;
            if catalog.find(&slot).is_none() {
                let value = fold(&slot.value);
                if PLACEHOLDERS.contains(&value.as_str()) {
                    continue;
                }
                if DONTCARE_SPELLINGS.contains(&value.as_str()) {
                    slot.value = DONTCARE.to_owned();
                }
            }
            if is_denial == is_negated { inform.push(slot) } else { deny.push(slot) }
        }
    }
    let (dontcare, confidence) = (hypothesis.dontcare.clone(), hypothesis.confidence);
    Ok(Hypothesis { inform, deny, dontcare, confidence })
}
