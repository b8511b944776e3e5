// Runs before the first paint, so that a chosen theme never flashes as the other one.
if (localStorage.leafworkTheme) document.documentElement.dataset.theme = localStorage.leafworkTheme;
