// On a narrow screen, show that an equation or a table goes on beyond its right-hand edge.
addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  const hints = new Map();
  const mark = (box) => {
    const scrolls = /auto|scroll/.test(getComputedStyle(box).overflowX);
    const hidden = scrolls ? box.scrollWidth - box.clientWidth : 0;
    box.classList.toggle("hl-clipped", hidden - box.scrollLeft > 3);
    if (hidden > 3 && !hints.has(box)) {
      const hint = document.createElement("span");
      hint.className = "hl-more";
      hint.textContent = "Scroll sideways for the rest →";
      box.after(hint);
      hints.set(box, hint);
    } else if (hidden <= 3 && hints.has(box)) {
      hints.get(box).remove();
      hints.delete(box);
    }
  };
  const sizes = new ResizeObserver((changes) =>
    requestAnimationFrame(() => changes.forEach((change) => mark(change.target))),
  );
  const wide = document.querySelectorAll("main :is(table, mjx-container[display])");
  for (const box of new Set([...wide].flatMap((element) => [element, element.parentElement]))) {
    sizes.observe(box);
    box.addEventListener("scroll", () => mark(box));
  }
});
