//! A dialog's state, and the turns that change it.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;

use kgdial::ikg::{Hypothesis, Slot, State, Transition, Turn};
use kgdial::{Error, Result};

use crate::arguments::{list, required, text, texts};
use crate::ikg::kgdial_ikg;
use crate::status::{create, guard, kgdial_status, release};

/// A new value displaces those of its attribute that no entity has together with it.
pub const KGDIAL_REPLACE: u32 = 0;
/// Evidence accumulates.
pub const KGDIAL_IDENTITY: u32 = 1;
/// Evidence fades with each turn.
pub const KGDIAL_DECAY: u32 = 2;

/// All that is kept of one dialog. It belongs to no graph, so it outlives a reload.
/// No other call may use it while kgdial_state_advance does.
pub struct kgdial_state(pub(crate) State);

/// An attribute and one of its values. The attribute "name" means an entity itself.
#[repr(C)]
pub struct kgdial_slot {
    pub attribute: *const c_char,
    pub value: *const c_char,
}

/// One reading of what the user said.
#[repr(C)]
pub struct kgdial_hypothesis {
    /// The values that the user wants.
    pub inform: *const kgdial_slot,
    pub inform_count: usize,
    /// The values that the user rules out.
    pub deny: *const kgdial_slot,
    pub deny_count: usize,
    /// The attributes that no longer matter.
    pub dontcare: *const *const c_char,
    pub dontcare_count: usize,
    /// From 0 to 1. A sure turn is one hypothesis with 1.
    pub confidence: f32,
}

/// How a turn is taken in. Zeros are the defaults.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct kgdial_tracking {
    /// What it does to earlier evidence: KGDIAL_REPLACE, KGDIAL_IDENTITY or KGDIAL_DECAY.
    pub transition: u32,
    /// Under KGDIAL_DECAY, what is left of earlier evidence, from 0 to 1.
    pub decay: f32,
    /// Accept values that the graph lacks. Every result then lists them as missed.
    pub allow_unknown: bool,
}

/// Makes the state of a dialog that has not begun.
#[unsafe(no_mangle)]
pub extern "C" fn kgdial_state_new(
    state: Option<&mut MaybeUninit<Option<Box<kgdial_state>>>>,
) -> kgdial_status {
    create(state, || Ok(kgdial_state(State::default())))
}

/// Frees a state.
#[unsafe(no_mangle)]
pub extern "C" fn kgdial_state_free(state: Option<Box<kgdial_state>>) {
    release(state);
}

/// Takes in a turn, given as its rival readings. `tracking` may be NULL. On failure the state is unchanged.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kgdial_state_advance(
    state: Option<&mut kgdial_state>,
    ikg: Option<&kgdial_ikg>,
    hypotheses: *const kgdial_hypothesis,
    hypothesis_count: usize,
    tracking: Option<&kgdial_tracking>,
) -> kgdial_status {
    guard(|| {
        let (state, catalog) =
            (&mut required(state, "state")?.0, required(ikg, "ikg")?.0.catalog());
        // SAFETY: by the contract, the list and its hypotheses' pointers are sound.
        let hypotheses: Vec<_> = unsafe {
            let given = list(hypotheses, hypothesis_count, "hypotheses")?;
            given.iter().map(|it| it.read()).collect::<Result<_>>()?
        };
        // C fills a forgotten field with zero, and such a turn would silently say nothing.
        if !hypotheses.is_empty() && hypotheses.iter().all(|it| it.confidence == 0.0) {
            return Err(Error::Invalid("every confidence is 0; a sure turn has 1".into()));
        }
        let tracking = tracking.copied().unwrap_or_default();
        let mut next = state.clone();
        let unknown = next.advance(catalog, &Turn { hypotheses }, tracking.transition()?)?;
        if !tracking.allow_unknown {
            unknown.iter().try_for_each(|slot| catalog.check(slot))?;
        }
        *state = next;
        Ok(())
    })
}

/// Writes a state as the JSON that the command, the server and Python use. Free it with kgdial_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn kgdial_state_to_json(
    state: Option<&kgdial_state>,
    json: Option<&mut MaybeUninit<*mut c_char>>,
) -> kgdial_status {
    guard(|| {
        let json = required(json, "json")?.write(std::ptr::null_mut());
        let text = serde_json::to_vec(&required(state, "state")?.0).map_err(invalid_state)?;
        *json = CString::new(text).map_err(invalid_state)?.into_raw();
        Ok(())
    })
}

/// Makes a state from its JSON.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kgdial_state_from_json(
    json: *const c_char,
    state: Option<&mut MaybeUninit<Option<Box<kgdial_state>>>>,
) -> kgdial_status {
    create(state, || {
        // SAFETY: by the contract, `json` is null or a C string.
        let json = unsafe { text(json, "json") }?;
        serde_json::from_str(json).map(kgdial_state).map_err(invalid_state)
    })
}

/// Frees a string from kgdial_state_to_json, whose length must not have been changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kgdial_string_free(string: *mut c_char) {
    // SAFETY: by the contract, it came from `CString::into_raw` above.
    release((!string.is_null()).then(|| unsafe { CString::from_raw(string) }));
}

fn invalid_state(error: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("not a state: {error}"))
}

impl kgdial_tracking {
    fn transition(self) -> Result<Transition> {
        match self.transition {
            KGDIAL_REPLACE => Ok(Transition::Replace),
            KGDIAL_IDENTITY => Ok(Transition::Identity),
            KGDIAL_DECAY => Ok(Transition::Decay(self.decay)),
            other => Err(Error::Invalid(format!("there is no transition {other}"))),
        }
    }
}

impl kgdial_hypothesis {
    /// # Safety
    /// Its pointers keep the contract.
    unsafe fn read(&self) -> Result<Hypothesis> {
        // SAFETY: the caller vouches for them.
        unsafe {
            let slot = |slot: &kgdial_slot| {
                Ok(Slot::new(text(slot.attribute, "attribute")?, text(slot.value, "value")?))
            };
            let slots = |pointer, count, name| -> Result<Vec<Slot>> {
                list(pointer, count, name)?.iter().map(slot).collect()
            };
            Ok(Hypothesis {
                inform: slots(self.inform, self.inform_count, "inform")?,
                deny: slots(self.deny, self.deny_count, "deny")?,
                dontcare: texts(self.dontcare, self.dontcare_count, "dontcare")?,
                confidence: self.confidence,
            })
        }
    }
}
