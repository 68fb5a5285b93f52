import { defineConfig } from "vite";

export default defineConfig({
  // Relative, so that the console also works under a proxy's path.
  base: "./",
  build: {
    target: "es2023",
    modulePreload: false,
    license: { fileName: "console-licenses.txt" },
    // src/http/console.rs embeds the files by these names.
    rolldownOptions: { output: { entryFileNames: "console.js", assetFileNames: "console[extname]" } },
  },
  // For `npx vite`, beside a `tenter serve` on its usual port.
  server: { proxy: { "/tenter.v1.": { target: "http://127.0.0.1:50051" } } },
});
