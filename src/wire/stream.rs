//! The server-sent events of `/watch`.

use serde::{Deserialize, Serialize};

use super::names::{Names, write_text_member};
use crate::event::Removal;

/// An event's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// One group's carts, as `/get` gives them.
    Snapshot,
    /// In place of snapshots: the changes since the cursor follow.
    Resumed,
    /// The snapshots, or those changes, are over.
    Synced,
    /// A cart.
    Upsert,
    /// A [`Removed`].
    Remove,
    /// A [`Progress`].
    Progress,
    /// An [`End`]. Nothing follows it.
    End,
}

impl EventKind {
    pub const END: &[u8] = b"\n\n";
    /// A reader joins an event's lines of data with a newline, which JSON allows after a comma.
    pub const COMMA_AND_NEW_LINE: &[u8] = b",\ndata: ";

    pub fn name(self) -> &'static str {
        match self {
            Self::Snapshot => "snapshot",
            Self::Resumed => "resumed",
            Self::Synced => "synced",
            Self::Upsert => "upsert",
            Self::Remove => "remove",
            Self::Progress => "progress",
            Self::End => "end",
        }
    }

    /// All that comes before the event's data.
    pub fn write_start(self, out: &mut Vec<u8>) {
        out.extend_from_slice(b"event: ");
        out.extend_from_slice(self.name().as_bytes());
        out.extend_from_slice(b"\ndata: ");
    }

    /// A whole event. Its data is JSON on one line, so nothing in a cart can end the event early.
    pub fn write(self, out: &mut Vec<u8>, write_data: impl FnOnce(&mut Vec<u8>)) {
        self.write_start(out);
        write_data(out);
        out.extend_from_slice(Self::END);
    }
}

/// Why a cart left what is being watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    Deleted,
    Filtered,
    Expired,
    Moved,
    /// It no longer passes the conditions, `idle` or `within`.
    Unmatched,
}

impl From<Removal> for Reason {
    fn from(removal: Removal) -> Self {
        match removal {
            Removal::Deleted | Removal::Erased => Self::Deleted,
            Removal::Filtered => Self::Filtered,
        }
    }
}

/// `{"cart_id":"c1","reason":"deleted"}`
pub struct Removed<'a> {
    pub id: &'a [u8],
    pub reason: Reason,
}

impl Removed<'_> {
    pub fn write(&self, names: &Names, out: &mut Vec<u8>) {
        out.push(b'{');
        write_text_member(&names.id, self.id, out);
        out.extend_from_slice(br#","reason":"#);
        serde_json::to_writer(&mut *out, &self.reason).expect("writing to memory cannot fail");
        out.push(b'}');
    }
}

/// The events before this one reflect everything acknowledged before `as_of`.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// RFC 3339.
    pub as_of: String,
    /// For `resume`.
    pub cursor: String,
}

impl Progress {
    pub fn write(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(out, self).expect("writing to memory cannot fail");
    }
}

/// Why the pod ends a stream: `{"reason":"shutdown"}`
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "reason", rename_all = "lowercase")]
pub enum End {
    /// The pod is staler than the client allows.
    Stale,
    /// The pod has found a hole.
    Incomplete,
    /// The pod has loaded its cache anew.
    Reloaded,
    Shutdown,
    /// Slow watchers have taken all the memory that they may, and this is the slowest.
    Overloaded,
}

impl End {
    pub fn write(self, out: &mut Vec<u8>) {
        serde_json::to_writer(out, &self).expect("writing to memory cannot fail");
    }
}
