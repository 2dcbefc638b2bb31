<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.34.0" styleCategories="Symbology|Fields|MapTips">
  <renderer-v2 type="singleSymbol">
    <symbols>
      <symbol type="fill" name="0" alpha="1">
        <layer class="SimpleFill" enabled="1">
          <Option type="Map">
            <Option type="QString" name="style" value="no"/>
            <Option type="QString" name="outline_color" value="86,180,233,255"/>
            <Option type="QString" name="outline_style" value="dash"/>
            <Option type="QString" name="outline_width" value="0.5"/>
          </Option>
        </layer>
      </symbol>
    </symbols>
  </renderer-v2>
  <aliases>
    <alias field="area_m2" name="Area (m²)"/>
  </aliases>
  <mapTip enabled="1"><![CDATA[<b>Analysed area</b>, [% format_number("area_m2" / 10000, 1) %] ha<br>Outside it, an empty map says nothing.]]></mapTip>
  <layerGeometryType>2</layerGeometryType>
</qgis>
