"use strict";
// Closed lists are printed too, also where a browser cannot do that by style.
let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = [...document.querySelectorAll("details:not([open])")];
  for (const list of openedForPrint) list.open = true;
});
addEventListener("afterprint", () => {
  for (const list of openedForPrint) list.open = false;
});
