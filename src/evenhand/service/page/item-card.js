// One item of the list: predictions, votes and vote buttons.

import { renderActions, renderAvatar, renderButton } from "./components.js";
import { openDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { setVeto } from "./filters-dialog.js";
import * as format from "./format.js";
import { recordSession } from "./result-view.js";
import { getLatestValue, isHost, queueWrite } from "./room.js";
import { showToast } from "./toast.js";

/** @type {Record<Vote, string>} */
const VOTE_LABELS = { yes: "Yes", fine: "Fine", no: "No", seen: "Seen" };

/** @type {(view: RoomView, item: VotableItem) => VNode} */
function renderVoteButtons({ mode, round }, { id, title, my_vote }) {
  const currentVote = getLatestValue("/votes", ["votes", id], my_vote);
  /** @param {string | null} vote */
  const sendVote = (vote) => queueWrite("PUT", "/votes", { votes: { [id]: vote }, round });
  /** @param {string} vote */
  const toggleVote = (vote) => {
    sendVote(vote === currentVote ? null : vote);
    if (mode === "poll" || vote === currentVote) return;
    if (vote === "no") showToast(`You said no to ${title}.`, () => sendVote(currentVote));
    if (vote === "seen") showToast(`You've seen ${title}.`, () => sendVote(currentVote));
  };
  const buttons = Object.entries(VOTE_LABELS)
    .filter(([vote]) => vote !== "seen" || mode !== "poll")
    .map(([vote, label]) =>
      renderButton(label, () => toggleVote(vote), {
        class: vote,
        "aria-pressed": vote === currentVote,
      }),
    );
  return h("div.votes", { role: "group", "aria-label": `Your vote on ${title}` }, buttons);
}

/** @type {(view: RoomView, item: VotableItem & Partial<RankedItem>) => View} */
function renderOpinions(view, { votes, predictions, at_risk = [] }) {
  const opinions = view.members
    .filter(({ id, is_away }) => !is_away && (votes[id] || view.mode !== "poll"))
    .map((member) => {
      const vote = votes[member.id];
      const probability = member.has_tastes ? predictions?.[member.id]?.p_like : null;
      const prediction = probability == null ? "?" : format.formatProbability(probability);
      return h(
        "li",
        { class: vote ?? (at_risk.includes(member.id) && "at-risk") },
        renderAvatar(view, member),
        h("span", member.name),
        h("strong", vote ? VOTE_LABELS[vote] : prediction),
      );
    });
  return h("ul.opinions", opinions);
}

/** @type {(view: RoomView, item: RankedItem) => string} */
function explainItem(view, { because, is_known, at_risk, widely_liked, votes }) {
  const liked = (because[view.me ?? ""] ?? []).slice(0, 1).map(({ title }) => title);
  const doubtful = at_risk.filter((id) => !votes[id]);
  const sentences = [
    !is_known && "We don't know this one, so only your votes count.",
    liked.length ? `Because you liked ${liked}.` : widely_liked && "A crowd favourite.",
    doubtful.length && `May not suit ${format.formatMembers(view, doubtful)}.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

/** @type {(view: RoomView, item: Item) => unknown} */
function openItemMenu(view, item) {
  const option = view.options.find(({ id }) => id === item.id);
  const removeOption = () => {
    queueWrite("PUT", "/options", { remove: [item.id] }, isHost());
    const addition =
      option?.is_known && view.mode !== "poll" ? { add_items: [item.id] } : { add: [item.title] };
    showToast(`Removed ${item.title}.`, () => queueWrite("PUT", "/options", addition));
  };
  const vetoItem = () => {
    setVeto({ item: item.id }, true);
    showToast(`You vetoed ${item.title}.`, () => setVeto({ item: item.id }, false));
  };
  return openDialog(item.title, (close) => {
    /** @type {(label: string, action: () => void) => VNode} */
    const renderChoice = (label, action) => renderButton(label, () => close().then(action));
    return [
      h(
        "p.muted",
        "A “No” is just for this time. A veto stays until you lift it, and shows your name.",
      ),
      renderActions(
        renderChoice("We chose this one", () => recordSession(view, item)),
        renderChoice("Veto it", vetoItem),
        option &&
          (isHost() || option.added_by === view.me) &&
          renderChoice("Remove it", removeOption),
      ),
    ];
  });
}

/** @type {(view: RoomView, item: VotableItem) => VNode} */
export function renderItemCard(view, item) {
  const ranked = view.list.items.find(({ id }) => id === item.id);
  const veto = view.vetoes.find((candidate) => candidate.item?.id === item.id);
  const option = view.options.find(({ id }) => id === item.id);
  const facts = [
    ranked?.genres.slice(0, 3).map(format.capitalizeWords).join(", "),
    ranked?.minutes && `${ranked.minutes} min`,
    ranked?.is_added &&
      option &&
      view.mode !== "poll" &&
      `Added by ${format.getMemberName(view, option.added_by)}`,
    veto && `Vetoed by ${format.getMemberName(view, veto.owner)}`,
  ].filter(Boolean);
  return h(
    "li.card.item",
    { key: item.id, class: view.winner?.id === item.id && "leading" },
    h(
      "div.item-head",
      h(
        "div",
        h("h3", { tabindex: -1 }, item.title),
        facts.length > 0 && h("p.muted", facts.join(" · ")),
      ),
      view.role !== "viewer" &&
        renderButton("⋯", () => openItemMenu(view, item), {
          class: "more",
          "aria-label": `More about ${item.title}`,
        }),
    ),
    renderOpinions(view, ranked ?? item),
    ranked && view.mode !== "poll" && h("p.muted", explainItem(view, ranked)),
    view.me && !veto && renderVoteButtons(view, item),
  );
}
