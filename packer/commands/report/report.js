// The address holds all the state, as in #label=3&finding=blank&sample=12, so that Back, Forward
// and a reload cannot leave the controls and the gallery at odds.
const gallery = document.getElementById("gallery");
const form = gallery.querySelector("form");
const menus = [...form.querySelectorAll("select")];
const cards = [...gallery.querySelectorAll("figure")];
const dialog = document.querySelector("dialog");
const article = dialog.querySelector("article");
const steps = [...dialog.querySelectorAll("[data-step]")];
let opened = null; // the card whose close-up shows
let lastMatch = null; // that one, or else the last before it that the filter shows
let link = null; // the link that opened it, if one did
let canGoBack = false; // whether the address before the close-up is this page's

const state = () => new URLSearchParams(location.hash.slice(1));
const matches = () => cards.filter(card => !card.hidden);
const counted = count => count.toLocaleString("en") + (count === 1 ? " sample" : " samples");

function go(changes, replace = false) {
  const next = state();
  next.delete("all");
  for (const [key, value] of Object.entries(changes)) value ? next.set(key, value) : next.delete(key);
  const address = "#" + (next.toString() || "all"); // a bare # would jump to the top
  replace ? location.replace(address) : location.assign(address);
  update(true);
}

function update(fromThisPage) {
  for (const menu of menus) {
    menu.value = state().get(menu.name) ?? "";
    if (menu.selectedIndex < 0) menu.value = "";
  }
  for (const card of cards) {
    card.hidden = menus.some(menu => menu.value && !card.dataset[menu.name].split(" ").includes(menu.value));
  }
  form.querySelector("output").value = status();
  const card = cards.find(card => card.dataset.sample === state().get("sample")) ?? null;
  if (card && !opened) canGoBack = fromThisPage;
  if (card !== opened) card ? showCloseUp(card) : hideCloseUp();
}

function status() {
  const shown = matches().length;
  const chosen = menus.filter(menu => menu.value).map(menu => menu.selectedOptions[0].dataset);
  const whole = form.querySelector("output").dataset.total;
  if (!chosen.length) return `Showing ${shown} of ${whole} in the pack.`;
  const notes = chosen.map(one => one.note);
  if (chosen.length === 1 && chosen[0].total) {
    notes.unshift(`Showing ${shown} of ${chosen[0].total} with this ${form.label.value ? "class" : "finding"}.`);
  } else {
    const partial = whole !== counted(cards.length);
    notes.unshift(`Showing ${counted(shown)}.`, partial ? "Others outside the gallery may match too." : "");
  }
  return notes.filter(Boolean).join(" ");
}

function showCloseUp(card) {
  opened = card;
  if (!card.hidden) lastMatch = card;
  const focused = article.contains(document.activeElement);
  article.replaceChildren(card.querySelector("template").content.cloneNode(true));
  if (focused) article.querySelector("h2").focus({preventScroll: true});
  const at = matches().indexOf(card);
  document.getElementById("place").textContent = at < 0 ? "" : `${at + 1} of ${matches().length}`;
  for (const button of steps) button.ariaDisabled = !neighbour(Number(button.dataset.step));
  if (dialog.open) return;
  dialog.showModal();
  dialog.scrollTop = 0;
}

function hideCloseUp() {
  const target = link ?? lastMatch?.querySelector("button") ?? gallery;
  opened = link = lastMatch = null;
  dialog.close();
  article.replaceChildren();
  target.focus();
  // Back restores the scroll position only after its events.
  requestAnimationFrame(() => document.activeElement === target && target.scrollIntoView({block: "nearest"}));
}

// The open sample need not match the filter: a link to a copy leads out of it.
function neighbour(step) {
  const near = cards.filter(card => !card.hidden || card === opened);
  return near[near.indexOf(opened) + step];
}

// Outlines an instance in the picture and marks its row. A second time, it takes that back.
function pick(number) {
  const [badge, button] = ["b", "button"].map(tag => article.querySelector(`${tag}[data-instance="${number}"]`));
  const outline = article.querySelector(".numbering i");
  outline.hidden = button.ariaPressed === "true";
  outline.style.inset = badge.dataset.inset;
  for (const one of article.querySelectorAll("[data-instance]")) one.ariaPressed = false;
  badge.ariaPressed = button.ariaPressed = !outline.hidden;
  return {outline, button};
}

function move(step) {
  const card = neighbour(step);
  if (card) go({sample: card.dataset.sample}, true);
}

function enterGallery(target) {
  gallery.scrollIntoView();
  target?.focus({preventScroll: true});
}

function leave() {
  if (!dialog.open) return;
  dialog.close(); // at once, so that a second key press does not go back a second time
  canGoBack ? history.back() : go({sample: ""}, true);
}

for (const box of form.querySelectorAll("input")) {
  const label = box.parentElement;
  label.hidden = !gallery.querySelector("img." + box.name);
  const twin = document.getElementById("switches").appendChild(label.cloneNode(true)).firstChild;
  twin.removeAttribute("name");
  box.addEventListener("change", () => twin.checked = box.checked);
  twin.addEventListener("change", () => box.checked = twin.checked);
}
document.getElementById("numbering").parentElement.hidden =
  !cards.some(card => card.querySelector("template").content.querySelector(".numbering"));
document.getElementById("skip").hidden = !cards.length;
for (const menu of menus) {
  menu.parentElement.hidden = menu.length < 2;
  menu.addEventListener("change", () => {
    const below = gallery.getBoundingClientRect().top < 0;
    go({[menu.name]: menu.value});
    if (below) gallery.scrollIntoView();
  });
}
for (const card of cards) {
  card.addEventListener("click", event => {
    if (event.target.closest("button") || getSelection().isCollapsed) go({sample: card.dataset.sample});
  });
}
addEventListener("click", event => {
  const anchor = event.target.closest("a");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (anchor.id === "skip") return enterGallery(gallery);
  if (opened) { // to a copy. The filter stays, and Close still leads back to the gallery
    return go({sample: new URLSearchParams(anchor.hash.slice(1)).get("sample")}, true);
  }
  location.assign(anchor.hash);
  update(true);
  if (opened) link = anchor;
  else enterGallery(matches()[0]?.querySelector("button"));
});
article.addEventListener("click", event => {
  const chosen = event.target.closest("[data-instance]");
  if (!chosen) return;
  const {outline, button} = pick(chosen.dataset.instance);
  (chosen === button ? outline : button).scrollIntoView({block: "nearest", inline: "nearest"});
});
// The members show one scene, so they scroll together. Only the one that the user moves leads.
const followed = new WeakMap();
article.addEventListener("scroll", ({target}) => {
  if (!target.matches(".member .scrolls") || followed.get(target) === target.scrollLeft) return;
  followed.delete(target);
  const share = target.scrollLeft / (target.scrollWidth - target.clientWidth || 1);
  for (const other of article.querySelectorAll(".member .scrolls")) {
    if (other === target) continue;
    other.scrollLeft = share * (other.scrollWidth - other.clientWidth);
    followed.set(other, other.scrollLeft);
  }
}, true);
for (const button of steps) button.addEventListener("click", () => move(Number(button.dataset.step)));
document.getElementById("close").addEventListener("click", leave);
dialog.addEventListener("cancel", event => {
  event.preventDefault();
  leave();
});
addEventListener("keydown", event => {
  const step = {ArrowLeft: -1, ArrowRight: 1}[event.key];
  if (!dialog.open || !step || event.altKey || event.metaKey || event.shiftKey) return;
  const box = event.target.closest(".scrolls");
  if (box && box.scrollWidth > box.clientWidth) return; // the browser scrolls it
  event.preventDefault();
  move(step);
});
addEventListener("hashchange", () => update(true));
addEventListener("pageshow", () => update(false));
update(false);
