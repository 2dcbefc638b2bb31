<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.34.0" styleCategories="Symbology|Fields|MapTips">
  <renderer-v2 type="singleSymbol">
    <symbols>
      <symbol type="fill" name="0" alpha="1">
        <layer class="SimpleFill" enabled="1">
          <Option type="Map">
            <Option type="QString" name="style" value="no"/>
            <Option type="QString" name="outline_color" value="255,240,200,255"/>
            <Option type="QString" name="outline_width" value="0.7"/>
          </Option>
        </layer>
      </symbol>
    </symbols>
  </renderer-v2>
  <aliases>
    <alias field="destroyed" name="Destroyed"/>
    <alias field="damaged" name="Damaged"/>
    <alias field="possibly" name="Possibly damaged"/>
    <alias field="no_damage" name="No visible damage"/>
    <alias field="not_seen" name="Not Analysed"/>
    <alias field="seen_area" name="Area analysed"/>
    <alias field="seen_pc" name="Share analysed (%)"/>
  </aliases>
  <mapTip enabled="1"><![CDATA[Destroyed: [% "destroyed" %]<br>Damaged: [% "damaged" %]<br>Possibly damaged: [% "possibly" %]<br>[% format_number("seen_pc", 0) %]% of the district was analysed]]></mapTip>
  <layerGeometryType>2</layerGeometryType>
</qgis>
