// Saves the files that Python sends. It is tied to the model, so two views save one file.
export default {
  initialize({ model }) {
    model.on("msg:custom", ({ name }, [content]) => {
      const link = document.createElement("a");
      link.href = URL.createObjectURL(new Blob([content]));
      link.download = name;
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    });
  },
};
