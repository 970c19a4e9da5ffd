// Which dropped files make up a capture, and which label its folder gives it.

const GOOD_FOLDER = /^(good|ok|normal)$/i;
const MASK_FOLDER = /^(masks?|ground_truth)$/i;
const MASK_ENDING = /[ _.-](mask|gt|label|seg)$/i;

const stemOf = (path) => path.join("/").replace(/\.[^./]*$/, "");

/** The files that are no masks. A mask would be learnt as a part, or as one of its channels. */
export function withoutMasks(files) {
  const stems = new Set(files.map(({ path }) => stemOf(path)));
  return files.filter(({ path }) => {
    const stem = stemOf(path);
    const beside = MASK_ENDING.test(stem) && stems.has(stem.replace(MASK_ENDING, ""));
    const folders = path.slice(0, -1);
    return !(beside || /\/mask$/i.test(stem) || folders.some((name) => MASK_FOLDER.test(name)));
  });
}

/** How deep the class folders lie: beside the one for good parts. -1 if there is none. */
function classDepth(files) {
  const depths = files.map(({ path }) =>
    path.slice(0, -1).findIndex((name) => GOOD_FOLDER.test(name)),
  );
  return depths.find((depth) => depth >= 0) ?? -1;
}

/** Whether there are folders that could each be one part's channels, or hold several parts. */
export function hasInnerFolders(files) {
  const depth = classDepth(files);
  return files.some(({ path }) => path.length > depth + 2);
}

/** Gives `{name, label, files}` for each capture. An ENVI header goes with its data. */
export function partsOf(files, foldersAreParts) {
  const [depth, parts] = [classDepth(files), new Map()];
  const headers = new Set(files.map(({ path }) => /^(.*)\.hdr$/i.exec(path.join("/"))?.[1]));
  for (const each of files) {
    const { path } = each;
    if (depth >= 0 && path.length < depth + 2) continue; // beside the classes, such as a reference
    const [whole, stem] = [path.join("/"), stemOf(path)];
    const paired = headers.has(stem) && !/\.(png|jpe?g|bmp|tiff?)$/i.test(whole);
    const inner = foldersAreParts && path.length > depth + 2;
    const key = inner ? path.slice(0, -1).join("/") : paired ? stem : whole;
    if (!parts.has(key))
      parts.set(key, { name: key.split("/").at(-1), label: path[depth], files: [] });
    parts.get(key).files.push(each);
  }
  return [...parts.values()];
}
