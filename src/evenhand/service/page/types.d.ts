// Types for `tsc`. The API's types are the parts of /openapi.json that the page reads.

type Id = string | number;
type Item = { id: Id; title: string };
type RatedItem = Item & { rating?: number | null };
type Vote = "yes" | "fine" | "no" | "seen";
type Role = "host" | "invite" | "member" | "viewer";

type Member = {
  id: string;
  name: string;
  weight: number;
  is_away: boolean;
  is_managed: boolean;
  is_linked: boolean;
  has_tastes: boolean;
  balance: number;
  evening_count: number;
};
type RatingScale = { kind: string; low: number; high: number; liked: number };
type Catalogue = {
  last_year: number | null;
  genres: string[];
  has_years: boolean;
  has_minutes: boolean;
  scale: RatingScale;
};
type Settings = {
  k: number;
  min_year: number | null;
  max_year: number | null;
  max_minutes: number | null;
  genres: string[];
  seen: string | null;
  watchlist: string | null;
  blanks: string;
  allows_repeats: boolean | null;
  rule: string | null;
};
type VotableItem = Item & { my_vote: Vote | null; votes: Record<string, Vote> };
type Option = VotableItem & { added_by: string | null; is_known: boolean };
type RankedItem = VotableItem & {
  genres: string[];
  minutes: number | null;
  is_known: boolean;
  is_added: boolean;
  widely_liked: boolean;
  predictions: Record<string, { p_like: number } | null> | null;
  at_risk: string[];
  because: Record<string, Item[]>;
};
type Veto = { item: Item | null; genre: string | null; owner: string | null };
type Session = {
  id: string;
  date: string;
  chosen: (Item & { my_rating: number | null })[];
  attendees: string[];
};
type RoomView = {
  id: string;
  version: number;
  round: number;
  name: string;
  mode: "ratings" | "poll";
  role: Role;
  me: string | null;
  expires: string;
  catalogue: Catalogue | null;
  members: Member[];
  rating_count: number;
  settings: Settings;
  pool: { name: string; item_count: number } | null;
  vetoes: Veto[];
  options: Option[];
  scores: Record<string, Record<string, number>>;
  list: { notes: string[]; items: RankedItem[] };
  waiting_for: string[];
  winner: (Item & { is_final: boolean; reason: string }) | null;
  comparison: { summary: string; only_here: Item[]; only_average: Item[] } | null;
  evenings: Session[];
  share_text: string;
};
type Invitation = { name: string; member_count: number; role: Role };
type UnmatchedEntry = { entry: string; suggestions: Item[] };
type Tastes = { ratings: RatedItem[]; wanted: Item[]; unmatched: UnmatchedEntry[] };
type ImportSummary = { entry_count: number; matched_count: number; notes: string[] };
type TablePreview = { members: string[]; items: string[]; notes: string[] };
type CreatedRoom = { id: string; host_token: string; invite_token: string };

/** What one browser stores for a room. `managedId` is the member for whom the host acts. */
type RoomAccess = Partial<Record<Role | "name" | "managedId" | "shareToken", string>>;
type RequestOptions = {
  token?: string;
  operatorToken?: string;
  query?: string[][];
  body?: object;
  signal?: AbortSignal;
};
type RoomRequestOptions = RequestOptions & { asHost?: boolean };
type ApiRequest = RequestOptions & { method: string; path: string };

type FieldEvent = { target: HTMLInputElement };
type Props = {
  oninput?: (event: FieldEvent) => unknown;
  onchange?: (event: FieldEvent) => unknown;
  [name: string]: unknown;
};
type VNode = { tag: string; identity: string; props: Props; children: View[] };
type View = VNode | string | number | boolean | null | undefined | View[];
type CloseDialog = (result?: unknown) => Promise<void>;
