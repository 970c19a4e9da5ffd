// Gathering captures to learn from: from the line, or from files.
import { link } from "./address.js";
import { call, mayChange } from "./api.js";
import { ask, change } from "./changes.js";
import { field, fill, h, select } from "./dom.js";
import { chooser, formOf, takeDrops } from "./files.js";
import { refreshAll } from "./following.js";
import { count, labelled } from "./format.js";
import { hasInnerFolders, partsOf, withoutMasks } from "./parts.js";
import { figure } from "./verdict.js";

const INNER = [
  ["", "Choose"],
  ["channels", "The channels of one part"],
  ["parts", "Several parts, one to a file"],
];
const MOST_FAULTS = 20;

const gigabytes = (bytes) => Number((bytes / 2 ** 30).toFixed(2));

function fromLine(product) {
  const route = `${product.path}/collection`;
  const [state, button, explained] = [h("h1"), h("button.primary"), h("p")];
  const shape = h("input", {
    placeholder: "12x150x150",
    pattern: "\\d+[x,]\\d+[x,]\\d+",
    required: true,
  });
  function onsubmit(event) {
    event.preventDefault();
    const stated = shape.value.replaceAll("x", ",");
    change("PUT", route, { shape: stated }, () => `Raw captures are read as ${shape.value}.`);
  }
  const raw = h(
    "form.row",
    { onsubmit },
    h(".grow", field("For raw samples only: channels x height x width", shape)),
    h("button", { disabled: !mayChange() }, "Set"),
  );
  product.watch(({ collecting, version, shape: known }) => {
    fill(state, collecting ? "Collecting from the line" : "Not collecting");
    fill(button, collecting ? "Stop collecting" : "Start collecting").disabled = !mayChange();
    const words = collecting ? "Collecting has stopped." : "Collecting has started.";
    button.onclick = () => change(collecting ? "DELETE" : "PUT", route, {}, () => words);
    fill(
      explained,
      version
        ? `Version ${version} goes on judging. While you collect, every capture is kept, passes too.`
        : "Every part is undecided until you promote a recipe. Nothing passes before that.",
    );
    raw.hidden = Boolean(version) || !collecting;
    shape.defaultValue = known?.join("x") ?? "";
  });
  const address = h("code", `POST ${location.origin}${product.path}/inspect`);
  const where = h("p", "Have the camera send each capture to:");
  return h(".panel.column", state, explained, where, address, raw, h(".grow"), button);
}

async function chooseParts(dropped) {
  const files = withoutMasks(dropped);
  const masks = dropped.length - files.length;
  const summary = Map.groupBy(partsOf(files, false), (part) => part.label ?? "to be labelled");
  if (!summary.size) throw new Error("There is no capture among those files.");
  if (!masks && files.every(({ path }) => path.length === 1)) return partsOf(files, false);
  const answer = await ask(
    "Add these files?",
    "Add",
    [...summary].map(([label, parts]) => h("p", `${label}: ${count(parts.length, "file")}`)),
    masks > 0 && h("p", `Left out: ${count(masks, "mask")}. Box the defects under Label instead.`),
    hasInnerFolders(files) &&
      field(
        "What does each innermost folder hold?",
        select(INNER, "", { name: "inner", required: true }),
      ),
  );
  return answer ? partsOf(files, answer.inner === "channels") : [];
}

function fromFiles(product, signal) {
  const [bar, words, faults] = [h("progress", { hidden: true }), h("p"), h(".column.scroll")];
  async function take(files) {
    if (!mayChange()) throw new Error("Adding files needs the engineer's token.");
    if (!bar.hidden) throw new Error("Wait until the files before these are in.");
    const parts = await chooseParts(files);
    if (!parts.length) return;
    const tally = { added: 0, "already here": 0, refused: 0 };
    Object.assign(bar, { hidden: false, max: parts.length, value: 0 });
    fill(faults);
    for (const { name, label, files } of parts) {
      if (signal.aborted)
        throw new Error(
          `You left after ${bar.value} of ${parts.length} files. Drop them again for the rest.`,
        );
      try {
        const body = await formOf(files);
        const answer = await call(
          "POST",
          `${product.path}/captures`,
          { name: name.slice(-200), label },
          { body },
        );
        tally[answer.new ? "added" : "already here"]++;
      } catch (error) {
        if (++tally.refused <= MOST_FAULTS)
          faults.append(h("p.notice", `${name}: ${error.message}`));
      }
      bar.value++;
      const said = Object.entries(tally).filter(([, number]) => number);
      fill(
        words,
        `Of ${parts.length}: ${said.map(([kind, number]) => `${number} ${kind}`).join(", ")}.`,
      );
    }
    bar.hidden = true;
    await refreshAll();
  }
  takeDrops(take, signal);
  const disabled = !mayChange();
  return h(
    ".panel.column.drop",
    h("h1", "Or drop files here"),
    h("p", "A folder with good/ and one folder for each defect class is labelled as it comes in."),
    h(
      ".row",
      chooser("Choose files", take, { disabled }),
      chooser("Choose a folder", take, { disabled, folder: true }),
    ),
    bar,
    words,
    faults,
  );
}

export function collect(body, product, signal) {
  const figures = h(".figures");
  product.watch((now) =>
    fill(
      figures,
      figure("To label", now.unlabelled.toLocaleString("en")),
      figure("Labelled", labelled(now).toLocaleString("en")),
      figure(
        "Storage",
        gigabytes(now.storage.used_bytes),
        `of ${gigabytes(now.storage.quota_bytes)} GB`,
      ),
      now.references.length > 0 && figure("References", now.references.join(", ")),
    ),
  );
  const next = h(
    "a.button",
    { href: link("teach", { recipe: product.name, step: "label" }) },
    "Next: label them",
  );
  fill(
    body,
    figures,
    h(".halves.grow", fromLine(product), fromFiles(product, signal)),
    h(".row", h(".grow"), next),
  );
}
