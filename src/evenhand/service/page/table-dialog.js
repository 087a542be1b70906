// Reads a pasted table or a form's responses, with a preview before anything is added.

import { AsyncAction } from "./async-action.js";
import * as ui from "./components.js";
import { openDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { formatList, removeOptionHints } from "./format.js";
import { fetchRoom, refreshRoom } from "./room.js";
import { readDraft, writeDraft } from "./storage.js";

/** @typedef {{ prompt: string, answers: Record<string, [string, string]> }} Question */

/** @type {Question} */
const AXIS_QUESTION = {
  prompt: "Where are the people's names in this table?",
  answers: { "Along the top": ["members_in", "columns"], "Down the side": ["members_in", "rows"] },
};

/** @type {(message: string) => Question | null} Returns the question that resolves an error. */
function findQuestion(message) {
  const label = message.match(/--keep (['"])(.+)\1 \(keep=\)/)?.[2];
  if (label)
    return {
      prompt: `Does “${label}” hold scores, or a fact such as a price?`,
      answers: { Scores: ["keep", label], "A fact": ["ignore", label] },
    };
  if (message.includes("(best=)"))
    return {
      prompt: "Which numbers are the best in this table?",
      answers: { "The lowest": ["best", "low"], "The highest": ["best", "high"] },
    };
  return message.includes("(members_in=)") ? AXIS_QUESTION : null;
}

export function openTableDialog() {
  const upload = new AsyncAction();
  /** @type {{ file: File, answers: string[][], preview?: TablePreview } | null} */
  let attempt = null;

  /** @type {(file: File, query: string[][]) => Promise<TablePreview>} */
  const sendTable = (file, query) =>
    fetchRoom("POST", "/table", {
      body: file,
      query: [["name", file.name], ...query],
      asHost: true,
    });

  /** @type {(file: File, answers?: string[][]) => Promise<void>} */
  const previewTable = (file, answers = []) =>
    upload.runAction(async () => {
      attempt = { file, answers };
      attempt = {
        file,
        answers,
        preview: await sendTable(file, [...answers, ["preview", "true"]]),
      };
    });

  /** @param {Question} question */
  const renderQuestion = ({ prompt, answers }) => [
    h("p", { role: "status" }, h("strong", prompt)),
    ui.renderActions(
      Object.entries(answers).map(([label, pair]) => {
        const others = attempt?.answers.filter(([key]) => key !== "members_in" || pair[0] !== key);
        return ui.renderButton(
          label,
          () => attempt && previewTable(attempt.file, [...(others ?? []), pair]),
        );
      }),
    ),
  ];

  openDialog("Read a form or table", (close) => {
    const { file, answers = [], preview } = attempt ?? {};
    if (file && preview) {
      const importTable = async () => {
        await sendTable(file, answers);
        writeDraft("table", "");
        await close();
        await refreshRoom();
      };
      return [
        h("p", h("strong", "People: "), formatList(preview.members)),
        h("p", h("strong", "Options: "), formatList(preview.items)),
        ui.renderNotes(removeOptionHints(preview.notes)),
        ui.renderError(upload.error),
        ui.renderButton("That's right, add them", () => upload.runAction(importTable), {
          class: "primary",
        }),
        renderQuestion({ ...AXIS_QUESTION, prompt: "Wrong way round? The people's names are:" }),
      ];
    }
    const question = findQuestion(upload.error);
    const isAnswered = Object.values(question?.answers ?? {}).some((pair) =>
      answers.map(String).includes(String(pair)),
    );
    const placeholder = "option,Ann,Ben\nPizza,5,3\nSushi,2,5";
    return ui.renderForm(
      () => previewTable(new File([readDraft("table")], "The table")),
      h(
        "p.muted",
        "Paste cells from a spreadsheet, or choose a file: a spreadsheet, or the responses to a form or a poll.",
      ),
      ui.renderField(
        "Table",
        h("textarea", {
          ...ui.bindDraft("table"),
          rows: 7,
          required: true,
          wrap: "off",
          placeholder,
        }),
      ),
      question && !isAnswered ? renderQuestion(question) : ui.renderError(upload.error),
      ui.renderActions(
        h("button.primary", upload.isPending ? "Reading…" : "Read it"),
        ui.renderFileButton("Choose a file", previewTable),
      ),
    );
  });
}
