import { useAll } from "../../api/queries";

export const useTemplates = () => useAll("/templates");

export function TemplateFilter({ value = "", onChange }: { value?: string; onChange: (id: string) => void }) {
  const templates = useTemplates().data ?? [];
  return (
    <select aria-label="Pipeline" value={value} onChange={({ target }) => onChange(target.value)}>
      <option value="">All pipelines</option>
      {value && !templates.some(({ id }) => id === value) && <option>{value}</option>}
      {templates.map(({ id, name }) => (
        <option key={id} value={id}>
          {name}
        </option>
      ))}
    </select>
  );
}
