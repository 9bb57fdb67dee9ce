// The address holds all the state, as in #label=3&finding=blank&sample=12, so that Back, Forward
// and a reload cannot leave the controls and the gallery at odds.
const gallery = document.getElementById("gallery");
const form = gallery.querySelector("form");
const menus = [...form.querySelectorAll("select")];
const cards = [...gallery.querySelectorAll("figure")];
const dialog = document.querySelector("dialog");
const steps = [...dialog.querySelectorAll("[data-step]")];
let opened = null; // the card whose close-up shows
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
  dialog.querySelector("article").replaceChildren(card.querySelector("template").content.cloneNode(true));
  const at = matches().indexOf(card);
  document.getElementById("place").textContent = at < 0 ? "" : `${at + 1} of ${matches().length}`;
  for (const button of steps) button.ariaDisabled = !neighbour(Number(button.dataset.step));
  if (!dialog.open) dialog.showModal();
}

function hideCloseUp() {
  const target = link ?? opened.querySelector("button");
  opened = link = null;
  dialog.close();
  dialog.querySelector("article").replaceChildren();
  target.focus();
  // Back restores the scroll position only after its events.
  requestAnimationFrame(() => document.activeElement === target && target.scrollIntoView({block: "nearest"}));
}

const neighbour = step => matches()[matches().indexOf(opened) + step];

function move(step) {
  const card = neighbour(step);
  if (card) go({sample: card.dataset.sample}, true);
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
for (const anchor of document.querySelectorAll("a")) {
  anchor.addEventListener("click", event => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    location.assign(anchor.hash);
    update(true);
    if (opened) link = anchor;
    else {
      gallery.scrollIntoView();
      matches()[0]?.querySelector("button").focus({preventScroll: true});
    }
  });
}
for (const button of steps) button.addEventListener("click", () => move(Number(button.dataset.step)));
document.getElementById("close").addEventListener("click", leave);
dialog.addEventListener("cancel", event => {
  event.preventDefault();
  leave();
});
addEventListener("keydown", event => {
  const step = {ArrowLeft: -1, ArrowRight: 1}[event.key];
  if (!dialog.open || !step || event.altKey || event.metaKey) return;
  event.preventDefault();
  move(step);
});
addEventListener("hashchange", () => update(true));
addEventListener("pageshow", () => update(false));
update(false);
