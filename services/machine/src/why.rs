//! The exact condition behind each decision, with the reason and the sentence that it shows as. The ledger
//! stores each by its number, so the numbers are permanent.

use minicbor::{Decode, Encode};

use crate::Reason;

macro_rules! conditions {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $number:literal, $reason:ident, $sentence:literal;)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
        #[cbor(index_only)]
        pub enum $name { $(#[doc = $sentence] #[n($number)] $variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            fn wording(self) -> (Reason, &'static str) {
                match self { $(Self::$variant => (Reason::$reason, $sentence),)* }
            }
        }
    };
}

conditions! {
    /// What an active transaction does next, and why that is safe.
    Activity {
        NoEffect = 0, Unspecified, "Nothing has taken effect, so a send is safe.";
        ReplayByKey = 1, Unspecified, "The provider still remembers the idempotency key, so a replay is safe.";
        ResendByName = 2, Unspecified, "The provider refuses a second resource of this name, so a resend is safe.";
        Identifying = 3, Unspecified, "The account's secret is new, so pubtx first asks the provider whose it is.";
        Searching = 4, Unspecified, "The outcome is unknown, so pubtx reads before any retry.";
        Polling = 5, Unspecified, "The provider accepted the work and has not finished it.";
        ReadingBack = 6, Unspecified, "An id is bound, and only a separate read can confirm it.";
        Auditing = 7, Unspecified, "The read-back passed; one more lookup checks for a second copy.";
        Scheduled = 8, Scheduled, "Its time to be sent has not come.";
        AwaitingPrerequisite = 9, WaitingForPrerequisite, "An intent that it waits for is not published yet.";
        Inspecting = 10, Unspecified, "A change reads the resource before each send, and after it.";
        HarmlessRepeat = 11, Unspecified, "Making the same change twice does no harm, so a resend is safe.";
        Settling = 12, WaitingForPrerequisite, "An earlier request for this resource may still land, and would undo this change.";
        LookingFirst = 13, Unspecified, "The ledger is too young to know of earlier runs, so pubtx looks for their copy first.";
    }
}

conditions! {
    /// What stands in a transaction's way. It is held for an operator once nothing else can be done.
    Cause {
        Rejected = 0, ProviderRejected, "The provider rejected the latest attempt, so no more are sent.";
        SendsSpent = 1, BudgetExhausted, "All sends of the budget are used.";
        ReadsSpent = 2, BudgetExhausted, "All reads of the budget are used.";
        DeadlinePassed = 3, BudgetExhausted, "The next step would come after the budget's deadline.";
        ReadsOnly = 4, BudgetExhausted, "The latest grant allowed reads only.";
        CredentialsRefused = 5, CredentialsRefused, "The account's credentials are refused or cannot be used.";
        NotPermitted = 6, CallerNotPermitted, "The caller is no longer permitted to use this account.";
        AccountChanged = 7, AccountChanged, "The account's name no longer stands for the id that this intent was accepted for.";
        OthersSecret = 8, AccountMismatch, "The account's secret belongs to another account.";
        ResendNeedsApproval = 9, ResendNeedsApproval, "This provider's resends are manual, and this one is not approved.";
        Attested = 10, OperatorAttested, "An operator attested that no attempt took effect.";
        NoRoute = 11, NoSafeRetry, "The operation has no idempotency key, unique name or lookup.";
        NoProof = 12, NoSafeRetry, "No lookup found it, but without a declared settle and lag that proves nothing.";
        NoId = 13, NoSafeRetry, "The provider accepted it but gave no usable id, and none was found.";
        ForeignAnswer = 14, NoSafeRetry, "A success came back that is not in the provider's format, so it may be a proxy's.";
        LookAlike = 15, NoSafeRetry, "An item of this account looks like ours, which may have lost its marker or its name.";
        UnmarkedItem = 16, NoSafeRetry, "The ledger was restored, and an item that has lost its marker since may be ours.";
        NoWindow = 17, NoSafeRetry, "The profile does not say how long the provider remembers a key.";
        MayStillRun = 18, NoSafeRetry, "The earlier request may still run, and the key does not cover a concurrent replay.";
        CredentialChanged = 19, NoSafeRetry, "The credential changed, and the provider's keys belong to the old one.";
        StoredError = 20, NoSafeRetry, "The provider replays a stored error for this key.";
        WorkFailed = 21, NoSafeRetry, "The provider accepted the work and later reported that it failed.";
        CancelRequested = 22, NoSafeRetry, "It was cancelled after an attempt that may have taken effect.";
        KeyConflict = 23, KeyConflict, "The provider holds this key for a different request.";
        NameTaken = 24, KeyConflict, "The provider holds this name for a resource that is not ours.";
        WindowExpired = 25, KeyWindowExpired, "A replay could arrive after the provider has forgotten the key.";
        ContractExpired = 26, ContractExpired, "The profile's provenance has expired, so its promises cannot be relied on.";
        ContractChanged = 27, ContractChanged, "The request, key, lookup or bounds changed since the earlier attempt.";
        CredentialScoped = 28, ContractChanged, "The credential changed, and the provider may show the new one only what it made itself.";
        ContractMissing = 29, ContractChanged, "The config no longer has an operation that fits this intent.";
        ProvenanceMissing = 30, ProvenanceMissing, "The profile names no provenance source, so its promises are unknown.";
        NoReadBack = 31, ReadBackUnavailable, "The profile has no read-back for this operation.";
        ReadBackUnavailable = 32, ReadBackUnavailable, "No read within the budget showed the resource.";
        BoundIdNotFound = 33, ReadBackUnavailable, "The id that an operator gave could not be read, so it is no longer bound.";
        AccountMismatch = 34, AccountMismatch, "The resource belongs to another account.";
        PayloadMismatch = 35, PayloadMismatch, "The resource's content or marker is not what was sent.";
        StateMismatch = 36, ResourceStateMismatch, "The resource is not in the state that the profile requires.";
        MultipleMatches = 37, MultipleMatches, "More than one resource belongs to this intent.";
        AlreadyBound = 38, ResourceAlreadyBound, "Another transaction has already verified this resource.";
        FileUnavailable = 39, FileUnavailable, "A file that it names is missing or damaged in the store.";
        WindowPassed = 40, NoSafeRetry, "Its send_before_time passed after an attempt that may have taken effect.";
        NeedsApproval = 41, NeedsApproval, "A second person has to approve its first send.";
        EarlierMayLand = 42, NoSafeRetry, "An earlier request for this resource got no answer, and with no declared settle it could land after this change.";
        AlreadyWithdrawn = 43, NoSafeRetry, "The resource was withdrawn before, so what has its id now may not be ours.";
        ForgottenChange = 44, NoSafeRetry, "The ledger was restored, and may have forgotten a later amendment that this one would undo.";
        MaybeWithdrawn = 45, NoSafeRetry, "The ledger was restored, and may have forgotten that this was published and then withdrawn.";
        SubjectGone = 46, ResourceStateMismatch, "The resource that it would amend is gone.";
        OthersMarker = 47, PayloadMismatch, "The resource lacks its subject's marker, so it may not be ours.";
        ChangeNotShown = 48, PayloadMismatch, "The provider accepted the change, and no read within the budget showed it.";
        MayBeCancelled = 49, NoSafeRetry, "The ledger has lost commits, and a cancel of this may be among them.";
        FirstLookFailed = 50, NoSafeRetry, "The ledger is too young to know of earlier runs, and the look for their copy failed.";
        NoPaging = 51, NoSafeRetry, "No lookup found it, but the profile gives neither `next` nor `single_page`, so the list may go on.";
        Namesake = 52, NoSafeRetry, "A resource has this name, and nothing on it shows whether we made it.";
        OthersWrite = 53, PayloadMismatch, "The resource has been written to since it was last verified, and this would undo that.";
        OtherLedger = 54, NoSafeRetry, "The ledger is new, and another has published something with this title, tag or text, which may be this.";
    }
}

conditions! {
    /// How a transaction ended.
    Ending {
        ReadBackPassed = 0, Unspecified, "A separate read showed this id, in this account, with the content that the profile compares.";
        Cancelled = 1, Unspecified, "It was cancelled, and no attempt took effect.";
        Closed = 2, Unspecified, "An operator closed it without verification.";
        Rejected = 3, ProviderRejected, "The provider rejected the latest attempt, so no more are sent.";
        PrerequisiteFailed = 4, PrerequisiteFailed, "An intent that it waited for ended without being published.";
        InputUnusable = 5, InputUnusable, "An output that it takes is missing, or does not fit where it has to go.";
        SendWindowPassed = 6, SendWindowPassed, "Its send_before_time passed, and no attempt took effect.";
        NotVerifiable = 7, NotVerifiable, "The provider accepted it, and the operation has no read-back.";
        DifferenceAccepted = 8, DifferenceAccepted, "It is published, with a difference in content that an operator accepted.";
        SubjectWithdrawn = 9, PrerequisiteFailed, "The resource that it would amend has been withdrawn.";
        ShownGone = 10, Unspecified, "A separate read showed that the resource is gone.";
        Replaced = 11, Replaced, "A revision has taken its place, and no attempt of its own took effect.";
        Dropped = 12, Unspecified, "Its plan no longer has it, and no attempt took effect.";
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(flat)]
pub enum Why {
    #[n(0)]
    Active(#[n(0)] Activity),
    #[n(1)]
    Held(#[n(0)] Cause),
    #[n(2)]
    Ended(#[n(0)] Ending),
}

impl Why {
    pub fn reason(self) -> Reason {
        self.wording().0
    }

    pub fn sentence(self) -> &'static str {
        self.wording().1
    }

    fn wording(self) -> (Reason, &'static str) {
        match self {
            Self::Active(activity) => activity.wording(),
            Self::Held(hold) => hold.wording(),
            Self::Ended(ending) => ending.wording(),
        }
    }
}
